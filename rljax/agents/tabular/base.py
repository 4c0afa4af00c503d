"""The settings and the acting that tabular agents have in common. Each agent adds its own update."""

from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, Float, Int, Key

from rljax import ops
from rljax.agents.tabular.table import Index, StepSize, Table, state_index, table_shape
from rljax.clock import Clock, Time
from rljax.config import (
    Real,
    Settings,
    check_finite,
    check_fraction,
    check_positive,
    count,
    fraction,
    in_float32,
    real,
)
from rljax.faults import Faults
from rljax.keys import key_at
from rljax.ops.arrays import masked
from rljax.schedules import Rate, rate, value_at
from rljax.types import Decision, Mask, Memory, Metrics, Obs, Spec, Transition

T = TypeVar("T")


class TabularState(struct.PyTreeNode):
    table: Table
    notes: Any
    """What the agent keeps between steps: recent steps, traces, an episode or a model."""
    spec: Spec = struct.field(pytree_node=False)


class Moment(NamedTuple):
    """One transition of a block, with its observations numbered."""

    step: Transition
    state: Index
    next_state: Index
    stream: Index
    key: Key[Array, ""]
    clock: Clock


def draw(key: Key[Array, ""], probs: Float[Array, "*batch A"]) -> Int[Array, "*batch"]:
    """Sample with one random number a row, where `ops.sample` takes one an action. A row of NaN gives -1."""
    cumulative = jnp.cumsum(probs, -1)
    # Fused with its neighbours, the hash would not vectorise.
    uniform = jax.lax.optimization_barrier(jax.random.uniform(key, probs.shape[:-1], probs.dtype))
    threshold = uniform * cumulative[..., -1]
    action = (cumulative <= threshold[..., None]).sum(-1, dtype=jnp.int32)
    return jnp.where(cumulative[..., -1] > 0, action, -1)


class Tabular(Settings, kw_only=True):
    """Learns from the transitions of a block one at a time, in order, as the textbook's algorithms do."""

    runs_per_group: ClassVar[int] = 512
    """A step is so little work that `sweep` takes this many seeds at once."""

    gamma: Real = fraction(0.99)
    """Discount per step."""
    initial_value: Real = real(0.0, check_finite)
    """Every estimate's first value. An optimistic one makes a greedy agent explore."""
    num_envs: int = count(1)
    """Environments that step side by side and share the table."""
    unroll: int = count(1)
    """Steps that each environment takes before they are learnt from."""

    def update(self, state: TabularState, now: Moment) -> TabularState | tuple[TabularState, Faults]:
        raise NotImplementedError

    def probabilities(
        self, state: TabularState, obs: Obs, clock: Time = 0, *, explore: bool = False, allowed: Mask = None
    ) -> Float[Array, "*batch actions"]:
        """Return the chance of each action, as `act` draws them."""
        raise NotImplementedError

    def for_acting(self, state: TabularState) -> TabularState:
        return state.replace(table=Table(state.table.values, None, None), notes=None)

    def act(
        self,
        state: TabularState,
        key: Key[Array, ""],
        obs: Obs,
        clock: Time,
        *,
        explore: bool = True,
        allowed: Mask = None,
        memory: Memory = None,
    ) -> Decision:
        probs = self.probabilities(state, obs, clock, explore=explore, allowed=allowed)
        action = draw(key, probs)
        return Decision(action, jnp.log(ops.pick(probs, action)))

    def learn(
        self,
        state: TabularState,
        key: Key[Array, ""],
        block: Transition,
        clock: Time,
        *,
        memory: Memory = None,
    ) -> tuple[TabularState, Metrics]:
        if jnp.ndim(block.reward) != 2 or jnp.shape(block.reward)[1] != self.num_envs:
            raise ValueError(
                f"block must have the axes [unroll, {self.num_envs}], not {jnp.shape(block.reward)}."
            )
        # With JAX's 64-bit mode on, a vmapped setting would otherwise widen the table.
        clock, agent = Clock.at(clock), in_float32(self)

        def learn_one(state: TabularState, numbered: tuple[Index, Transition]) -> tuple[TabularState, Faults]:
            number, step = numbered
            here, there = (state_index(state.spec, obs) for obs in (step.obs, step.next_obs))
            time, stream = clock.after(number), number % self.num_envs
            now = Moment(step, here, jnp.where(step.terminated, 0, there), stream, key_at(key, time), time)
            result = agent.update(state, now)
            return result if isinstance(result, tuple) else (result, Faults())

        steps = jax.tree.map(lambda x: jax.lax.collapse(jnp.asarray(x), 0, 2), block)
        state, faults = _in_order(learn_one, state, steps)
        return state, {"faults": faults}


def _in_order(learn_one: Callable[..., tuple[T, Faults]], state: T, steps: Transition) -> tuple[T, Faults]:
    if len(steps.reward) == 1:  # The stream is then known, so picking its notes costs nothing.
        return learn_one(state, (0, jax.tree.map(lambda x: x[0], steps)))
    state, faults = jax.lax.scan(learn_one, state, (jnp.arange(len(steps.reward), dtype=jnp.int32), steps))
    return state, jax.tree.map(jnp.any, faults)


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


class Control(Tabular, kw_only=True):
    """Acts on a table of action values."""

    epsilon: Rate = rate(0.1, high=1)
    """Chance of a uniformly random action while exploring; 0 is greedy."""
    temperature: Rate | None = rate(None)
    """If given, explore by a softmax of the action values at this temperature, and not by epsilon."""

    def __post_init__(self) -> None:
        super().__post_init__()
        for bound in jax.tree.leaves(self.temperature):
            check_positive("temperature", bound)

    def action_values(self, state: TabularState, obs: Obs) -> Float[Array, "*batch actions"]:
        return state.table.row(state_index(state.spec, obs))

    def values(self, state: TabularState, obs: Obs, allowed: Mask = None) -> Float[Array, "*batch"]:
        return masked(self.action_values(state, obs), allowed).max(-1)

    def probabilities(
        self, state: TabularState, obs: Obs, clock: Time = 0, *, explore: bool = False, allowed: Mask = None
    ) -> Float[Array, "*batch actions"]:
        q = self.action_values(state, obs)
        return self.exploring(q, clock, allowed) if explore else ops.greedy(q, allowed)

    def exploring(self, q: Float[Array, "*batch A"], clock: Time, allowed: Mask) -> Float[Array, "*batch A"]:
        if self.temperature is None:
            return ops.epsilon_greedy(q, value_at(self.epsilon, clock), allowed)
        return ops.softmax(q, value_at(self.temperature, clock), allowed)
