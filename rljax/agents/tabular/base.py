"""The settings that tabular agents have in common. Each agent adds its own update."""

from typing import Any, ClassVar

import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, Float

from rljax.agents.tabular.stepwise import Exploring, Stepwise
from rljax.agents.tabular.table import Index, StepSize, Table, state_index, table_shape
from rljax.clock import Clock
from rljax.config import Real, check_finite, check_fraction, real
from rljax.schedules import Rate, rate, value_at
from rljax.types import Obs, Spec, Transition


class TabularState(struct.PyTreeNode):
    table: Table
    notes: Any
    """What the agent keeps between steps: recent steps, traces, an episode or a model."""
    spec: Spec = struct.field(pytree_node=False)


class Tabular(Stepwise, kw_only=True):
    """Keeps its estimates in a table, with a row for each observation."""

    runs_per_group: ClassVar[int] = 512
    """A step is so little work that `sweep` takes this many seeds at once."""

    initial_value: Real = real(0.0, check_finite)
    """Every estimate's first value. An optimistic one makes a greedy agent explore."""

    def describe(self, state: TabularState, step: Transition) -> tuple[Index, Index]:
        here, there = (state_index(state.spec, obs) for obs in (step.obs, step.next_obs))
        return here, jnp.where(step.terminated, 0, there)

    def for_acting(self, state: TabularState) -> TabularState:
        return state.replace(table=Table(state.table.values, None, None), notes=None)


class Stepping(Tabular, kw_only=True):
    """Moves its estimates by a step size."""

    usual_decay: ClassVar[Real] = 0.6

    learning_rate: Rate | None = rate(None)
    """The step size. Without one, it starts at 1 and decays with each entry's visits."""
    decay: Real | None = real(None, check_fraction)
    """The step size is divided by visits^decay; 1 gives sample averages. A learning_rate alone has none."""

    def step_size(self, clock: Clock) -> StepSize:
        if self.learning_rate is not None:
            return StepSize(value_at(self.learning_rate, clock), self.decay)
        return StepSize(jnp.float32(1), self.usual_decay if self.decay is None else self.decay)

    def blank_table(self, spec: Spec, *, by_action: bool = True, copies: int = 1, extra: int = 0) -> Table:
        """Make `copies` tables, one above the other, if they fit with `extra` more numbers for each entry."""
        counted = self.learning_rate is None or self.decay is not None
        states, actions = table_shape(spec, 4 * (copies * (4 if counted else 1) + extra))
        return Table.full((copies * states, actions if by_action else 1), self.initial_value, counted=counted)


class Control(Tabular, Exploring, kw_only=True):
    """Acts on a table of action values."""

    def action_values(self, state: TabularState, obs: Obs) -> Float[Array, "*batch actions"]:
        return state.table.row(state_index(state.spec, obs))
