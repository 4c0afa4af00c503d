"""On-policy temporal-difference control (Rummery & Niranjan 1994; van Seijen et al. 2009)."""

import jax.numpy as jnp
from jaxtyping import Array

from rljax import branching, ops
from rljax.agents.tabular.base import Control, TabularState
from rljax.agents.tabular.credit import Bootstrapping, Visit
from rljax.agents.tabular.stepwise import Moment, draw


class Sarsa(Bootstrapping, Control, kw_only=True):
    """Tabular Sarsa, with n steps or a trace if asked: it learns the values of its own exploring policy.

    Q(s, a) moves towards r + γ Q(s', a'), where a' is the action that is really taken next.
    """

    def update(self, state: TabularState, now: Moment) -> TabularState:
        step = now.step
        # The previous step has been waiting for this action.
        q = ops.pick(state.table.row(now.state), step.action)
        target = ops.td_target(
            state.notes.visits.reward[now.stream, -1], q, jnp.bool(False), gamma=self.gamma
        )
        state = self.pass_back(state, now, target, ready=~step.first, ended=False)

        next_q = state.table.row(now.next_state)

        def value_of_a_drawn_action(_: Array) -> Array:
            return ops.pick(next_q, draw(now.key, self.exploring(next_q, now.clock, step.next_allowed)))

        # No action follows the end of an episode. After a time-out, one is drawn as it would have been.
        q = branching.when(step.truncated, value_of_a_drawn_action, jnp.float32(0))
        target = ops.td_target(step.reward, q, step.terminated, gamma=self.gamma)
        state = self.remember(state, now, Visit.of(now, step.action))
        return self.pass_back(state, now, target, ready=False, ended=step.ended)


class ExpectedSarsa(Bootstrapping, Control, kw_only=True):
    """Tabular Expected Sarsa: Sarsa without the noise of the next action.

    Q(s, a) moves towards r + γ Σ π(a'|s') Q(s', a'), where π is the exploring policy.
    """

    def update(self, state: TabularState, now: Moment) -> TabularState:
        step, next_q = now.step, state.table.row(now.next_state)
        next_probs = self.exploring(next_q, now.clock, step.next_allowed)
        target = ops.expected_sarsa_target(step.reward, next_q, next_probs, step.terminated, gamma=self.gamma)
        return self.learn_from(state, now, Visit.of(now, step.action), target)
