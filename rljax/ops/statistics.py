"""Statistics of a batch."""

import jax
from jaxtyping import Array, Float

from rljax.ops.arrays import floats


def standardise(values: Float[Array, "*batch"]) -> Float[Array, "*batch"]:
    """Shift and scale all of `values` to mean 0 and variance 1. Constant values give 0."""
    values = floats(values)
    # Measuring from one of the values keeps a large common offset from swamping the spread.
    offsets = values - values.ravel()[0]
    centred = offsets - offsets.mean()
    return centred * jax.lax.rsqrt((centred**2).mean() + 1e-16)
