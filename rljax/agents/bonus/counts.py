"""A bonus for states that have seldom been reached (Strehl & Littman 2008)."""

import math
from typing import Any

import jax
import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, Float, Key, UInt32

from rljax import spaces
from rljax.clock import Time
from rljax.config import INT32_MAX, Settings, real, static
from rljax.linear import Features, OneHot, Tiles
from rljax.linear.features.base import check_array, check_counts, for_each_entry
from rljax.spaces import Discrete
from rljax.types import Metrics, Spec, Transition


class Counts(struct.PyTreeNode):
    visits: UInt32[Array, " states"]
    spec: Spec = struct.field(pytree_node=False)


class CountBonus(Settings, kw_only=True):
    """1 / √N(s'), where N counts the arrivals in a state, those of the present block included."""

    bins: Any = static(None, check_counts)
    """For continuous observations, count the cells of a grid: one number, or one for each entry."""
    low: Any = real(None, check_array)
    """With `high`, that grid's edges; by default the observation space's."""
    high: Any = real(None, check_array)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.bins is None and (self.low is not None or self.high is not None):
            raise ValueError("low and high are the edges of a grid. Pass bins too.")

    def init(self, key: Key[Array, ""], spec: Spec) -> Counts:
        like = self._cells(spec).outline(spaces.zeros(spec.observation_space, 1))
        return Counts(jnp.zeros(like.size, jnp.uint32), spec)

    def reward(
        self, state: Counts, key: Key[Array, ""], block: Transition, clock: Time
    ) -> tuple[Counts, Float[Array, "T N"], Metrics]:
        cell = jax.vmap(jax.vmap(self._cells(state.spec).vector))(block.next_obs).index[..., 0]  # type: ignore[union-attr]
        # A count stops well short of wrapping round to 0.
        arrives = ~block.terminated & (state.visits[cell] < INT32_MAX)
        visits = state.visits.at[cell].add(arrives.astype(jnp.uint32))
        bonus = jax.lax.rsqrt(jnp.maximum(visits[cell], 1).astype(jnp.float32))
        return state.replace(visits=visits), bonus, {}

    def _cells(self, spec: Spec) -> Features:
        space = spec.observation_space
        if self.bins is not None:
            entries = sum(math.prod(part.shape) for part in jax.tree.leaves(space))
            if math.prod(for_each_entry(self, "bins", entries).tolist()) > INT32_MAX:
                raise ValueError(f"{entries} entries make too many cells to count. Lower bins, or use VIME.")
            return Tiles(tilings=1, tiles=self.bins, low=self.low, high=self.high).on(space)
        if not all(isinstance(part, Discrete) for part in jax.tree.leaves(space)):
            raise ValueError(
                f"Only discrete observations can be counted, but got {space}. Pass bins, or use VIME."
            )
        return OneHot().on(space)
