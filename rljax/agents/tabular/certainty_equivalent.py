"""Planning on the model that the data suggest, as if it were true (Kumar & Varaiya 1986)."""

from typing import ClassVar

import jax
import jax.numpy as jnp
from jaxtyping import Array, Key

from rljax import dp
from rljax.agents.tabular.base import Control, TabularState
from rljax.agents.tabular.stepwise import Moment
from rljax.agents.tabular.table import Table, table_shape
from rljax.clock import Clock, Time
from rljax.config import count
from rljax.dp.estimation import Tallies
from rljax.faults import Faults
from rljax.types import Mean, Memory, Metrics, Spec, Transition


class CertaintyEquivalent(Control, kw_only=True):
    """Tabular model-based control: it estimates an MDP from all that it has seen, and solves that.

    An action that has not been tried is taken to be worth `initial_value`.
    """

    runs_per_group: ClassVar[int] = 8  # Planning takes as long as a group's slowest model.

    plan_every: int = count(100)
    """Environment steps between solves."""
    max_successors: int | None = count(None)
    """The most outcomes that one state and action can have; by default all, or 16 above 64 states."""

    def init(self, key: Key[Array, ""], spec: Spec) -> TabularState:
        states, _ = table_shape(spec, 0)
        width = min(self.max_successors or (16 if states > 64 else states + 1), states + 1)
        shape = table_shape(spec, 4 * (8 + 6 * width))  # With the solver's own arrays.
        table = Table.full(shape, self.initial_value, counted=False)
        return TabularState(table, Tallies.blank(*shape, width, masked=spec.masked), spec)

    def model(self, state: TabularState) -> dp.MDP:
        """Return the estimate so far."""
        return state.notes.mdp(self.gamma, self.initial_value)

    def update(self, state: TabularState, now: Moment) -> tuple[TabularState, Faults]:
        tallies, fits = state.notes.add(now.step._replace(obs=now.state, next_obs=now.next_state))
        return state.replace(notes=tallies), Faults(model_overflow=~fits)

    def learn(
        self,
        state: TabularState,
        key: Key[Array, ""],
        block: Transition,
        clock: Time,
        *,
        memory: Memory = None,
    ) -> tuple[TabularState, Metrics]:
        state, metrics = super().learn(state, key, block, clock)

        def plan() -> tuple[Array, Array]:
            mdp = self.model(state)
            solution = dp.value_iteration(mdp)
            residual = abs(dp.bellman_optimality(mdp, solution.values) - solution.values).max()
            q = jnp.where(mdp.allowed, solution.action_values, self.initial_value)
            return q.astype(jnp.float32), residual.astype(jnp.float32)

        def plan_once(turn: Array, unchanged: tuple[Array, Array]) -> tuple[Array, Array]:
            return jax.lax.cond(turn == 0, plan, lambda: unchanged)

        # A bare cond would copy the table at every step, and XLA would move a bare plan out of the loop.
        due = jnp.minimum(Clock.at(clock).firings(self.plan_every, block.reward.size), 1)
        values, residual = jax.lax.fori_loop(0, due, plan_once, (state.table.values, jnp.float32(0)))
        metrics["bellman_residual"] = Mean(residual, due)
        return state.replace(table=state.table.replace(values=values)), metrics
