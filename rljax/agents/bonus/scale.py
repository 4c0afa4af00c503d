"""The usual size of a novelty, which falls by orders of magnitude as a model learns."""

from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

_LARGEST = 1000.0  # In units of the usual, so that one step cannot swamp all the others.


class MedianScale(NamedTuple):
    """The medians of the latest batches, the newest first. Small blocks make up a batch together."""

    totals: Float[Array, " batches"]
    blocks: Int[Array, " batches"]
    steps: Int[Array, ""]
    """In the newest batch."""

    @staticmethod
    def blank(batches: int) -> "MedianScale":
        return MedianScale(
            jnp.zeros(batches, jnp.float32), jnp.zeros(batches, jnp.int32), jnp.zeros((), jnp.int32)
        )

    def normalise(
        self, novelty: Float[Array, "*block"], counts: Bool[Array, "*block"], batch_steps: int
    ) -> tuple["MedianScale", Float[Array, "*block"]]:
        """Divide by the mean of the medians, this block's included. The first block gives 0."""
        is_full = self.steps >= batch_steps
        totals, blocks = (jnp.where(is_full, jnp.roll(x, 1).at[0].set(0), x) for x in self[:2])
        totals = totals.at[0].add(jnp.where(counts.any(), _median(novelty, counts), 0))
        blocks = blocks.at[0].add(counts.any())
        usual = (totals / jnp.maximum(blocks, 1)).sum() / jnp.maximum((blocks > 0).sum(), 1)
        scaled = jnp.where((usual == 0) | (self.steps == 0), 0, jnp.minimum(novelty / usual, _LARGEST))
        return MedianScale(totals, blocks, jnp.where(is_full, 0, self.steps) + novelty.size), scaled


def _median(values: Float[Array, "*block"], counts: Bool[Array, "*block"]) -> Float[Array, ""]:
    """Floats from 0 up order as their bits do, and integers sort faster."""
    ordered = jnp.sort(jnp.where(counts, abs(values), jnp.inf).ravel().view(jnp.int32), stable=False)
    middle = jnp.stack([counts.sum() - 1, counts.sum()]) // 2
    return ordered[middle].view(jnp.float32).mean()
