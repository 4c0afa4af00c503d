"""Random keys: accepting a user's, and deriving a run's."""

from collections.abc import Callable
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Int, Key, UInt32

from rljax import mulhi
from rljax.clock import Clock
from rljax.config import check_count, is_traced

Seed = int | np.integer | np.ndarray | Array
"""An integer, a typed key or a raw key."""

MAX_SEED = 2**32 - 1
_TWIN_BITS = np.uint32(0x9E3779B9)

T = TypeVar("T")

mulhi.make_shardable()


def as_key(seed: Seed) -> Key[Array, ""]:
    """Return `seed` as one typed key; 7, `jax.random.key(7)` and `jax.random.PRNGKey(7)` are the same."""
    if isinstance(seed, jax.Array) and jnp.issubdtype(seed.dtype, jax.dtypes.prng_key):
        key = seed
    elif not isinstance(seed, int | float | np.generic | np.ndarray | jax.Array):
        raise TypeError(f"The first argument must be a random key or a seed, but got {type(seed).__name__}.")
    elif np.ndim(seed) == 0:
        return jax.random.key(seed if is_traced(seed) else np.uint32(check_count("seed", seed, 0, MAX_SEED)))
    elif np.shape(seed) == (2,) and jnp.result_type(seed) == np.uint32:
        key = jax.random.wrap_key_data(jnp.asarray(seed))
    else:
        key = jnp.asarray(seed)
    if key.shape:
        raise ValueError(f"Pass one key, not shape {key.shape}. For many seeds use rljax.sweep or jax.vmap.")
    return key


def fast_key(key: Key[Array, ""]) -> Key[Array, ""]:
    """Use a key's words with Philox. On CPU its draws fuse into one kernel; each Threefry draw is a loop."""
    return jax.random.wrap_key_data(jnp.resize(jax.random.key_data(key), (2,)), impl="philox4x32")


def split(key: Key[Array, ""], count: int) -> Key[Array, " count"]:
    """Split a key once and for all. Left alone, XLA repeats the hash in every kernel that uses a part."""
    return jax.lax.optimization_barrier(jax.random.split(key, count))


def key_at(key: Key[Array, ""], clock: Clock) -> Key[Array, ""]:
    """Return the key for one moment. Distinct keys give independent streams, so nothing is hashed.

    `key` must come from a split: the keys of small seeds differ only in the bits that the clock flips.
    """
    data = jax.random.key_data(key)
    return jax.random.wrap_key_data(
        data ^ jnp.resize(jnp.stack([clock.low, clock.high]), data.shape), impl=jax.random.key_impl(key)
    )


def twin(key: Key[Array, ""]) -> Key[Array, ""]:
    """Return a second key for the price of flipping bits. Unlike after a split, `key` stays usable."""
    return jax.random.wrap_key_data(jax.random.key_data(key) ^ _TWIN_BITS, impl=jax.random.key_impl(key))


def word(key: Key[Array, ""]) -> UInt32[Array, ""]:
    """Draw 32 bits in a kernel of their own. Fused with a table look-up, the hash would not vectorise."""
    return jax.lax.optimization_barrier(jax.random.bits(key, dtype=jnp.uint32))


def uniform_below(bits: UInt32[Array, "*shape"], n: Int[ArrayLike, "..."]) -> Int[Array, "*shape"]:
    """Map random words to 0..n-1, with chances that differ by at most 2^-32. `randint` hashes thrice."""
    return jax.lax.mulhi(bits, jnp.broadcast_to(n, bits.shape).astype(jnp.uint32)).astype(jnp.int32)


def drawing(function: Callable[[Key[Array, "*batch"]], T], key: Key[Array, "*batch"]) -> T:
    """Call a user's function with a `fast_key`, or with its Threefry twin if a sampler needs that.

    `jax.random.poisson` is one that does. The choice is made once, while tracing.
    """
    try:
        return function(key)
    except NotImplementedError:
        data: Any = jax.random.key_data(key)
        return function(jax.random.wrap_key_data(data, impl="threefry2x32"))
