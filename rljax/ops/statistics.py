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
