"""Random numbers for many runs at once, each a function of the key, the run's number and the step alone."""

import functools
import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jaxtyping import Array, ArrayLike, Float, Int, Key, UInt32

from rljax.kernels import stored
from rljax.keys import Seed, as_key, fast_key

Word = UInt32[Array, "*shape"]
Words = tuple[Word, ...]

_MULTIPLIERS = np.array([0xD2511F53, 0xCD9E8D57], np.uint32)
_KEY_STEPS = np.array([0x9E3779B9, 0xBB67AE85], np.uint32)

# XLA's sine and cosine are not vectorised on CPU. Up to π/2, these Taylor series are within 6e-8.
_SINE = [(-1) ** n / math.factorial(2 * n + 1) for n in range(6)]
_COSINE = [(-1) ** n / math.factorial(2 * n) for n in range(7)]


@jax.jit
def philox(key: Words, counter: Words) -> Words:
    """Philox 4x32-10 (Salmon et al. 2011). JAX's own takes no counter and gives one word of the four."""
    a, b, c, d = jnp.broadcast_arrays(*counter)
    for round_keys in _KEY_STEPS * np.arange(10, dtype=np.uint32)[:, None]:
        a, b, c, d = (
            jax.lax.mulhi(c, _MULTIPLIERS[1]) ^ b ^ (key[0] + round_keys[0]),
            c * _MULTIPLIERS[1],
            jax.lax.mulhi(a, _MULTIPLIERS[0]) ^ d ^ (key[1] + round_keys[1]),
            a * _MULTIPLIERS[0],
        )
    return a, b, c, d


def to_uniform(word: Word) -> Float[Array, "*shape"]:
    """Return the middle of one of 2^23 equal parts of (0, 1), so that neither end is ever drawn."""
    return ((word >> 8) | 1).astype(jnp.int32).astype(jnp.float32) * 2.0**-24


def to_normals(for_radius: Word, for_angle: Word) -> tuple[Float[Array, "*shape"], Float[Array, "*shape"]]:
    """Box and Muller's transform: a point at a random angle and radius has independent normal coordinates."""
    radius = jnp.sqrt(-2 * jnp.log(to_uniform(for_radius)))
    angle = math.pi * (to_uniform(for_angle) - 1 / 2)
    side = jnp.where(for_angle & 1 == 1, radius, -radius)  # `to_uniform` leaves the low bits unused.
    return radius * angle * _series(angle**2, _SINE), side * _series(angle**2, _COSINE)


def _series(x: Float[Array, "*shape"], terms: list[float]) -> Float[Array, "*shape"]:
    return functools.reduce(lambda series, term: series * x + term, terms[-2::-1], jnp.float32(terms[-1]))


class Dice(struct.PyTreeNode):
    """One step's randomness. A draw has the shape asked for, followed by the shape of `run`.

    Equal dice give equal numbers: `fork` them for each further draw.
    """

    key: Words
    run: UInt32[Array, "*runs"]
    step: UInt32[ArrayLike, ""] = np.uint32(0)
    stream: UInt32[ArrayLike, ""] = np.uint32(1)

    @staticmethod
    def of(seed: Seed, run: Int[ArrayLike, "*runs"] = 0) -> "Dice":
        return Dice(tuple(jax.random.key_data(fast_key(as_key(seed)))), jnp.asarray(run, jnp.uint32))

    def at(self, step: Int[ArrayLike, ""]) -> "Dice":
        return self.replace(step=jnp.asarray(step, jnp.uint32))

    def fork(self, branch: Any) -> "Dice":
        """Return independent dice for each `branch` below 64. Forks may be five deep."""
        return self.replace(stream=self.stream * np.uint32(64) + jnp.asarray(branch, jnp.uint32))

    def words(self, *shape: int) -> Words:
        """Return four independent arrays of random words."""
        index = jnp.arange(math.prod(shape), dtype=jnp.uint32).reshape(shape + (1,) * self.run.ndim)
        return philox(self.key, (self.run, index, jnp.asarray(self.step), jnp.asarray(self.stream)))

    def uniform(self, *shape: int) -> Float[Array, "..."]:
        return to_uniform(self.words(*shape)[0])

    def normal(self, *shape: int) -> Float[Array, "..."]:
        count = math.prod(shape)
        pair = to_normals(*self.words(math.ceil(count / 2))[:2])
        if count > 1:  # A kernel has one output. As complex numbers, both halves share its work.
            both = stored(jax.lax.complex(*pair))
            pair = both.real, both.imag
        return jnp.concatenate(pair)[:count].reshape(shape + self.run.shape)

    def keys(self) -> Key[Array, "*runs"]:
        """Return a JAX key for each run, for a user's own function."""
        return jax.random.wrap_key_data(jnp.stack(self.words()[:2], axis=-1), impl="philox4x32")
