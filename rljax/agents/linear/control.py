"""Semi-gradient control with linear action values (Sutton & Barto 2018, sections 10.1, 12.7 and 12.10)."""

from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Float, Key

from rljax import ops
from rljax.agents.linear import traces
from rljax.agents.linear.base import LinearState, SemiGradient, estimate, row, with_row
from rljax.agents.tabular.stepwise import Exploring, Moment, draw
from rljax.linear.vectors import Vector
from rljax.types import Obs, Spec


class _Control(SemiGradient, Exploring, kw_only=True):
    def action_values(self, state: LinearState, obs: Obs) -> Float[Array, "*batch actions"]:
        return self.estimates(state, obs)


def _pair(state: LinearState, now: Moment) -> Vector:
    """φ(s, a)."""
    return now.state.in_block(now.step.action, len(state.weights))


class _Pending(NamedTuple):
    """A step that is waiting for the next action."""

    pair: Vector
    reward: Float[Array, ""]


class LinearSarsa(_Control, kw_only=True):
    """Semi-gradient Sarsa, or Sarsa(λ), with linear action values.

    δ = r + γ Q(s', a') - Q(s, a), where a' is the action that is really taken next; w ← w + α δ z.
    """

    def init(self, key: Key[Array, ""], spec: Spec) -> LinearState:
        pairs = self.for_each_stream(traces.blank(self.outline(spec), steps=1))
        return super().init(key, spec).replace(notes=_Pending(pairs, jnp.zeros(self.num_envs, jnp.float32)))

    def update(self, state: LinearState, now: Moment) -> LinearState:
        step, pair = now.step, _pair(state, now)

        def learn(
            state: LinearState, taken: _Pending, next_q: Array, terminated: Array, due: Array
        ) -> LinearState:
            target = ops.td_target(taken.reward, next_q, terminated, gamma=self.gamma)
            error = target - estimate(state.weights.ravel(), taken.pair)
            return self.moved(state, now, row(state.traces, now), jnp.where(due, error, 0))

        # The previous step has been waiting for this action.
        previous = row(state.notes, now)
        state = learn(state, previous, estimate(state.weights.ravel(), pair), jnp.bool(False), ~step.first)

        # No action follows the end of an episode. After a time-out, one is drawn as it would have been.
        state, current = self.visit(state, now, pair)[0], _Pending(pair, step.reward)
        next_q = estimate(state.weights, now.next_state)
        drawn = draw(now.key, self.exploring(next_q, now.clock, step.next_allowed))
        state = learn(state, current, ops.pick(next_q, drawn), step.terminated, step.ended)
        return state.replace(notes=with_row(state.notes, now, current))


class LinearQLearning(_Control, kw_only=True):
    """Semi-gradient Q-learning with linear action values; with lam, Watkins's Q(λ).

    δ = r + γ max Q(s', ·) - Q(s, a); w ← w + α δ z. An action that is not greedy cuts the trace. Being off
    policy, it can diverge.
    """

    def update(self, state: LinearState, now: Moment) -> LinearState:
        step = now.step
        q, next_q = estimate(state.weights, now.state), estimate(state.weights, now.next_state)
        target = ops.q_learning_target(
            step.reward, next_q, step.terminated, gamma=self.gamma, next_allowed=step.next_allowed
        )
        greedy = ops.pick(ops.greedy(q, step.allowed), step.action) > 0
        state, trace = self.visit(state, now, _pair(state, now), link=greedy)
        return self.moved(state, now, trace, target - ops.pick(q, step.action))
