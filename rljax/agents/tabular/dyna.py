"""Dyna-Q (Sutton 1990)."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, Key, UInt32

from rljax import ops
from rljax.agents.tabular.base import Control, Stepping, TabularState
from rljax.agents.tabular.stepwise import Moment
from rljax.agents.tabular.table import Index, Table
from rljax.config import count
from rljax.kernels import stored
from rljax.keys import uniform_below
from rljax.types import Mask, Spec


class Outcome(NamedTuple):
    reward: Float[Array, "..."]
    next_state: Int[Array, "..."]
    terminated: Bool[Array, "..."]
    next_allowed: Mask


class Model(NamedTuple):
    """Each pair's latest outcome, and lists of what has been tried, to draw from in constant time."""

    outcomes: Outcome
    states: Int[Array, " S"]
    state_count: Index
    actions: Int[Array, "S A"]
    action_counts: Int[Array, " S"]

    def record(self, state: Index, action: Index, outcome: Outcome) -> "Model":
        tried, new = stored((self.action_counts[state], (self.actions[state] != action).all()))
        return Model(
            jax.tree.map(lambda table, entry: table.at[state, action].set(entry), self.outcomes, outcome),
            # Writing just past a list's end does no harm unless the list then grows.
            self.states.at[self.state_count].set(state),
            self.state_count + (tried == 0),
            self.actions.at[state, tried].set(jnp.where(new, action, -1)),
            self.action_counts.at[state].set(tried + new),
        )


class DynaQ(Stepping, Control, kw_only=True):
    """Tabular Dyna-Q: Q-learning that also replays what it remembers, for deterministic tasks.

    Each real update is followed by `planning_steps` more, on a visited state and an action tried there.
    The model is each pair's latest outcome. For a noisy task, use `CertaintyEquivalent`.
    """

    planning_steps: int = count(10, low=0, high=10**6)
    """Updates from the model after each real step."""

    def init(self, key: Key[Array, ""], spec: Spec) -> TabularState:
        table = self.blank_table(spec, extra=4)
        states, actions = shape = table.values.shape
        whole, flags = jnp.zeros(shape, jnp.int32), jnp.zeros(shape, bool)
        mask = jnp.zeros((*shape, actions), bool) if spec.masked else None
        outcomes = Outcome(jnp.zeros(shape, jnp.float32), whole, flags, mask)
        by_state = jnp.zeros(states, jnp.int32)
        return TabularState(table, Model(outcomes, by_state, jnp.int32(0), whole - 1, by_state), spec)

    def update(self, state: TabularState, now: Moment) -> TabularState:
        def q_learning(table: Table, state: Index, action: Index, outcome: Outcome) -> Table:
            reward, next_state, terminated, allowed = outcome
            target = ops.q_learning_target(
                reward, table.row(next_state), terminated, gamma=self.gamma, next_allowed=allowed
            )
            return table.moved((state, action), target, self.step_size(now.clock))

        step = now.step
        outcome = Outcome(step.reward, now.next_state, step.terminated, step.next_allowed)
        table = q_learning(state.table, now.state, step.action, outcome)
        model = state.notes.record(now.state, step.action, outcome)

        bits: UInt32[Array, "2 n"] = jax.random.bits(now.key, (2, self.planning_steps), jnp.uint32)
        states = model.states[uniform_below(bits[0], model.state_count)]
        actions = model.actions[states, uniform_below(bits[1], model.action_counts[states])]
        remembered = states, actions, jax.tree.map(lambda column: column[states, actions], model.outcomes)
        table, _ = jax.lax.scan(lambda table, one: (q_learning(table, *one), None), table, remembered)
        return state.replace(table=table, notes=model)
