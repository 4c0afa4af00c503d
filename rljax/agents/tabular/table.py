"""A table of estimates, the step sizes that move it, and the row that an observation selects."""

import math
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, Float, Int

from rljax import inputs, placement, spaces
from rljax.config import INT32_MAX, Real
from rljax.kernels import stored
from rljax.ops.statistics import Tally
from rljax.ops.updates import look_up, move_towards
from rljax.spaces import Discrete
from rljax.types import Obs, Spec

Index = Int[Array, ""]
Cell = tuple[Index, Index]


def table_shape(spec: Spec, bytes_per_pair: int) -> tuple[int, int]:
    """Count the states and actions, or say what to use instead of a table."""
    parts = jax.tree.leaves(spec.observation_space)
    if not isinstance(spec.action_space, Discrete):
        raise ValueError(f"A table needs discrete actions, but got {spec.action_space}. Use PPO, SAC or TD3.")
    if not all(isinstance(part, Discrete) for part in parts):
        raise ValueError(
            f"A table needs discrete observations, but got {spec.observation_space}. Use DQN or PPO, or "
            "cut a small observation into cells with rljax.envs.Discretised(env, bins), or --bins."
        )
    states, actions = math.prod(part.n for part in parts), spec.action_space.n
    size = states * actions * bytes_per_pair
    if states * actions > INT32_MAX or size > placement.memory_budget():
        raise MemoryError(
            f"Tables for {states:,} states and {actions} actions need {size / 1e9:,.1f} GB, which is "
            "too much. Use DQN or PPO, or fewer states."
        )
    return states, actions


def state_index(spec: Spec, obs: Obs) -> Int[Array, "*batch"]:
    """Number an observation, with the last of its parts changing fastest. One out of range gets -1."""
    space = spec.observation_space
    obs = tuple(obs) if isinstance(space, tuple) and isinstance(obs, list) else obs
    structure: Any = jax.tree.structure(space)
    parts = inputs.observation(jax.tree.leaves(space), structure.flatten_up_to(obs))
    index: Any = 0
    for part, value in zip(jax.tree.leaves(space), parts, strict=True):
        index = index * part.n + value
    return index if len(parts) == 1 else jnp.where(spaces.out_of_range(space, parts), -1, index)


class StepSize(NamedTuple):
    """α = rate / visits^decay."""

    rate: Float[Array, ""]
    decay: Real | None

    def after(self, visits: Float[Array, "*shape"]) -> Float[Array, "*shape"]:
        if self.decay is None:
            raise ValueError("This state counts visits, so its agent needs a decay, or no learning_rate.")
        visits = jnp.where(visits > 0, visits, 1)
        if isinstance(self.decay, int):
            return self.rate / visits**self.decay
        return self.rate * jnp.exp(-self.decay * jnp.log(visits))  # A power is slow.


class Table(struct.PyTreeNode):
    values: Float[Array, "S columns"]
    visits: Tally | None
    """Kept only for step sizes that decay with them."""
    lost: Float[Array, "S columns"] | None
    """What rounding has kept out of `values`. Without it, such steps would shrink until none counted."""

    @staticmethod
    def full(shape: tuple[int, int], value: Real, *, counted: bool) -> "Table":
        start = Tally.full(shape, value)
        return Table(start.sums, Tally.full(shape), start.lost) if counted else Table(start.sums, None, None)

    def row(self, state: Int[Array, "*batch"]) -> Float[Array, "*batch columns"]:
        return stored(look_up(self.values, state))

    def moved(self, cell: Cell, target: Float[Array, ""], step_size: StepSize, weight: Any = 1.0) -> Self:
        """Move one estimate towards `target`, as `weight` visits would. With weight 0 nothing changes."""
        weight = jnp.asarray(weight, jnp.float32)
        target = jnp.where(weight > 0, target, 0)
        if self.visits is None or self.lost is None:
            return self.replace(values=move_towards(self.values, cell, target, step_size.rate * weight))
        visits, estimate = _get((self.visits, Tally(self.values, self.lost)), cell)
        visits = visits.add(weight)
        estimate = estimate.add(
            jnp.minimum(weight * step_size.after(visits.sums), 1) * (target - estimate.sums)
        )
        return _set(self, cell, stored(self.replace(values=estimate.sums, visits=visits, lost=estimate.lost)))

    def moved_along(
        self,
        trace: Float[Array, "S columns"],
        cell: Cell,
        error: Float[Array, ""],
        step_size: StepSize,
        weight: Any,
    ) -> Self:
        """Share out the error of a visit to `cell` by eligibility."""
        if self.visits is None or self.lost is None:
            return self.replace(values=self.values + step_size.rate * error * trace)
        visits = _set(self.visits, cell, _get(self.visits, cell).add(weight))
        # Early steps are near 1, and with a trace above 1 they would overshoot.
        estimate = Tally(self.values, self.lost).add(
            jnp.minimum(step_size.after(visits.sums) * trace, 1) * error
        )
        return self.replace(values=estimate.sums, visits=visits, lost=estimate.lost)


def _get(tree: Any, cell: Cell) -> Any:
    """Left to fuse into later kernels, a read might come after the write, so XLA would copy the table."""
    return stored(jax.tree.map(lambda array: look_up(array, *cell), tree))


def _set(tree: Any, cell: Cell, entries: Any) -> Any:
    """Write twice, to stay a scatter. Single writes in a row fuse, and a read between them costs a copy."""
    twice = tuple(jnp.stack([part, part]) for part in cell)
    return jax.tree.map(
        lambda array, entry: array.at[twice].set(entry, wrap_negative_indices=False), tree, entries
    )
