"""Sampling in proportion to priority (Schaul et al. 2016), in time logarithmic in the capacity."""

import math

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jaxtyping import Array, Float, Int

from rljax import kernels
from rljax.config import Real, check_count, check_real, is_traced
from rljax.keys import Seed, as_key
from rljax.replay.ring import MAX_CAPACITY

_CHILDREN = 16  # A cache line and a vector register. Each level costs a few kernels, so few levels are best.


class SumTree(struct.PyTreeNode):
    """A priority for each slot, under levels of partial sums. A slot has priority 0 until it is set.

    Like a `Ring`, keep it out of `cond` and `where`.
    """

    levels: tuple[Float[Array, "nodes children"], ...]
    """From the root's children down to the slots. Row i of a level sums to entry i of the one above."""
    highest: Float[Array, ""]
    """The highest priority that was ever set, and at least 1: what a new record usually gets."""
    capacity: int = struct.field(pytree_node=False)

    @staticmethod
    def empty(capacity: int) -> "SumTree":
        capacity = check_count("capacity", capacity, high=MAX_CAPACITY)
        rows = [math.ceil(capacity / _CHILDREN)]
        while rows[0] > 1:
            rows.insert(0, math.ceil(rows[0] / _CHILDREN))
        levels = tuple(jnp.zeros((n, _CHILDREN), jnp.float32) for n in rows)
        return SumTree(levels, jnp.ones((), jnp.float32), capacity)

    @property
    def total(self) -> Float[Array, ""]:
        return self.levels[0].sum()

    def set(self, slots: Int[Array, " batch"], priorities: Float[Array, " #batch"]) -> "SumTree":
        """Give slots their priorities. Sums are added up afresh, so rounding never builds up."""
        if not is_traced((slots, priorities)):
            for extreme in (np.min, np.max):
                check_count("each slot", extreme(np.asarray(slots)), low=0, high=self.capacity - 1)
                check_real("each priority", extreme(np.asarray(priorities)))
        entries, levels = jnp.asarray(slots, jnp.int32), list[Array]()
        values = priorities = jnp.broadcast_to(jnp.asarray(priorities, jnp.float32), entries.shape)
        for level in reversed(self.levels):
            level = level.ravel().at[entries].set(values, mode="promise_in_bounds").reshape(level.shape)
            entries //= _CHILDREN
            values = _rows(level, entries).sum(-1)
            levels.insert(0, level)
        return self.replace(levels=tuple(levels), highest=jnp.maximum(self.highest, priorities.max()))

    def draw(
        self, key: Seed, batch_size: int, importance_exponent: Real = 1.0
    ) -> tuple[Int[Array, " batch_size"], Float[Array, " batch_size"]]:
        """Draw slots with replacement, and their weights chance^-β as shares of the batch's largest."""
        if not is_traced(self.levels) and not np.asarray(self.levels[0]).any():
            raise ValueError("Cannot sample while every priority is 0. Set some first.")
        shape = len(self.levels), check_count("batch_size", batch_size)
        # A fresh number for each level, since the bits of one would run out in a large tree.
        uniforms = kernels.stored(jax.random.uniform(as_key(key), shape, jnp.float32))
        entries = jnp.zeros(shape[1], jnp.int32)
        for level, uniform in zip(self.levels, uniforms, strict=True):
            entries = _CHILDREN * entries + _choose(_rows(level, entries), uniform)
        entries, priorities = kernels.stored((entries, self.levels[-1].ravel()[entries]))
        return entries, (priorities.min() / priorities) ** importance_exponent


def _rows(level: Float[Array, "nodes children"], nodes: Int[Array, " B"]) -> Float[Array, "B children"]:
    return kernels.stored(level.at[nodes].get(mode="clip", wrap_negative_indices=False))


def _choose(sums: Float[Array, "B children"], uniform: Float[Array, " B"]) -> Int[Array, " B"]:
    """Choose children in proportion to their sums. Whatever the rounding, never an empty one."""
    running = jnp.matmul(sums, np.triu(np.ones((_CHILDREN, _CHILDREN), np.float32)), precision="highest")
    begun = (running - sums <= uniform[:, None] * running[:, -1:]) & (sums > 0)
    return jnp.where(begun, jnp.arange(_CHILDREN, dtype=jnp.int32), 0).max(-1)
