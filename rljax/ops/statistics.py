"""Statistics of a batch, and sums that do not stall."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float

from rljax.ops.arrays import floats


def standardise(values: Float[Array, "*batch"]) -> Float[Array, "*batch"]:
    """Shift and scale all of `values` to mean 0 and variance 1. Constant values give 0."""
    values = floats(values)
    # Measuring from one of the values keeps a large common offset from swamping the spread.
    offsets = values - values.ravel()[0]
    centred = offsets - offsets.mean()
    return centred * jax.lax.rsqrt((centred**2).mean() + 1e-16)


class Tally(NamedTuple):
    """A compensated (Kahan) sum, since plain float32 stops counting at 2^24."""

    sums: Float[Array, "*batch"]
    lost: Float[Array, "*batch"]
    """What rounding has kept out of `sums` so far."""

    @staticmethod
    def full(shape: tuple[int, ...], start: ArrayLike = 0) -> "Tally":
        return Tally(jnp.full(shape, start, jnp.float32), jnp.zeros(shape, jnp.float32))

    def add(self, terms: Float[Array, "*batch"]) -> "Tally":
        owed = terms + self.lost
        sums = self.sums + owed
        return Tally(sums, jnp.where(jnp.isfinite(sums), owed - (sums - self.sums), 0))


class Moments(NamedTuple):
    """The mean and variance of all the values added so far, merged as in Chan et al. (1979)."""

    counts: Tally
    means: Tally
    variances: Tally

    @staticmethod
    def empty(shape: tuple[int, ...] = ()) -> "Moments":
        return Moments(Tally.full(()), Tally.full(shape), Tally.full(shape))

    @property
    def mean(self) -> Float[Array, "*shape"]:
        return self.means.sums

    @property
    def variance(self) -> Float[Array, "*shape"]:
        """1 until there are values, so that `standardise` starts as the identity."""
        return jnp.where(self.counts.sums > 0, jnp.maximum(self.variances.sums, 0), 1)

    def add(self, values: Float[Array, "*batch_and_shape"]) -> "Moments":
        """Add values with any leading axes."""
        values, shape = jnp.asarray(values, jnp.float32), self.mean.shape
        if values.shape[values.ndim - len(shape) :] != shape:
            raise ValueError(f"values must end in shape {shape}, but got shape {values.shape}.")
        values = jnp.moveaxis(values.reshape(-1, *shape), 0, -1)  # XLA sums the last axis fastest.
        offsets = values - values[..., :1]  # As in `standardise`.
        counts = self.counts.add(jnp.float32(values.shape[-1]))
        share, shift = values.shape[-1] / counts.sums, values[..., 0] - self.mean + offsets.mean(-1)
        change = offsets.var(-1) - self.variances.sums + (1 - share) * shift**2
        return Moments(counts, self.means.add(share * shift), self.variances.add(share * change))

    def standardise(self, values: Float[Array, "*batch_and_shape"]) -> Float[Array, "*batch_and_shape"]:
        """Measure `values` from the mean in standard deviations. What has been constant gives 0."""
        return (floats(values) - self.mean) * jax.lax.rsqrt(self.variance + 1e-16)
