"""Taking in the ops' arguments: lists and integers are welcome, silent broadcasting is not."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float


def floats(value: Any) -> Float[Array, "..."]:
    array = jnp.asarray(value)
    return array if jnp.issubdtype(array.dtype, jnp.floating) else array.astype(float)


def flags(value: Any) -> Bool[Array, "..."]:
    return jnp.asarray(value).astype(bool)


def check_same_shape(**arrays: Array) -> None:
    if len({np.shape(array) for array in arrays.values()}) > 1:
        shapes = ", ".join(f"{name} {np.shape(array)}" for name, array in arrays.items())
        raise ValueError(f"These must have one shape, but got {shapes}. Squeeze or broadcast them first.")


def masked(scores: Float[Array, "*batch A"], allowed: Any) -> Float[Array, "*batch A"]:
    """Give actions that are not allowed a score of minus infinity. One mask may serve a whole batch."""
    if allowed is None:
        return scores
    allowed = flags(allowed)
    if allowed.shape not in (scores.shape, scores.shape[-1:]):
        raise ValueError(f"The mask must have shape {scores.shape}, but got {allowed.shape}.")
    return jnp.where(allowed, scores, -jnp.inf)
