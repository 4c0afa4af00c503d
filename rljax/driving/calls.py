"""What a compiled call for each simulator step needs: to be cheap, and to be seeded."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Int, Key

from rljax import placement

_SEED_BITS = 30  # The Atari emulator takes a signed 32-bit seed, and each copy adds its number.


@functools.lru_cache(maxsize=64)
def on_leaves(
    function: Callable[..., Any], structure: Any, *, donating: int | None = None, **fixed: Any
) -> Any:
    """Compile `function` to take its first argument flattened.

    Flattening an agent or a run, and comparing its static parts, takes longer than a small network's step.
    """

    def flat(leaves: list[Array], *arguments: Any) -> Any:
        return function(structure.unflatten(leaves), *arguments, **fixed)

    return jax.jit(flat, donate_argnums=donating, compiler_options=placement.GROUP_OPTIONS)


@functools.partial(jax.jit, static_argnames="copies")
def _seeds(key: Key[Array, ""], copies: int) -> Int[Array, " copies"]:
    first = jax.random.bits(key, dtype=jnp.uint32) >> (32 - _SEED_BITS)
    return first.astype(jnp.int32) + jnp.arange(copies, dtype=jnp.int32)


def seeds_of(keys: Key[Array, "*runs"], copies: int) -> Int[np.ndarray, " runs*copies"]:
    """Number each run's copies in a row, as Gymnasium does from one seed."""
    return np.concatenate([_seeds(key, copies) for key in keys.ravel()]).astype(np.int64)
