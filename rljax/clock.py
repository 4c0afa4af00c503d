"""The count of environment steps, exact to 2^64 without JAX's 64-bit mode."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, Int, UInt32

from rljax.config import INT32_MAX, check_count, is_traced

MAX_STEPS = 2**63 - 1


class Clock(NamedTuple):
    """Environment steps so far, summed over all of a run's environments, as two 32-bit words."""

    high: UInt32[Array, "*batch"]
    low: UInt32[Array, "*batch"]

    @staticmethod
    def at(steps: "Time") -> "Clock":
        """Make a clock from a number of steps. A clock passes through."""
        if isinstance(steps, Clock):
            return steps
        if is_traced(steps):
            low = jnp.asarray(steps).astype(jnp.uint32)
            return Clock(jnp.zeros_like(low), low)
        return jax.device_put(Clock.on_host(check_count("clock", steps, low=0, high=MAX_STEPS)))

    @staticmethod
    def on_host(steps: int | Int[np.ndarray, "*batch"]) -> "Clock":
        words: Any = np.array(np.divmod(np.int64(steps), 2**32), np.uint32)
        return Clock(*words)

    def after(self, steps: Int[ArrayLike, ""]) -> "Clock":
        """Return the clock up to 2^31 - 1 steps later."""
        low = self.low + jnp.asarray(steps).astype(jnp.uint32)
        return Clock(self.high + (low < self.low), low)

    def after_blocks(self, blocks: Int[ArrayLike, ""], size: int) -> "Clock":
        """Return the clock `blocks * size` steps later, which may be more than one word holds."""
        blocks, word = jnp.asarray(blocks).astype(jnp.uint32), np.uint32(size)
        return Clock(self.high + jax.lax.mulhi(blocks, word), self.low).after(blocks * word)

    def as_float(self) -> Float[Array, "*batch"]:
        return self.high.astype(jnp.float32) * 2.0**32 + self.low.astype(jnp.float32)

    def read(self) -> int | Int[np.ndarray, "*batch"] | Float[Array, "*batch"]:
        """Return the steps: exact integers, or float32 under a JAX transformation."""
        if is_traced(self):
            return self.as_float()
        steps = (np.asarray(self.high, np.int64) << 32) + np.asarray(self.low, np.int64)
        return steps if steps.ndim else int(steps)

    def phase(self, period: int) -> Int[Array, "*batch"]:
        """Return the steps modulo `period`."""
        modulus = np.uint32(period)
        # Horner's rule for high * 2^32, by as many bits at a time as cannot overflow.
        remainder, room = self.high % modulus, 32 - period.bit_length()
        for shifted in range(0, 32, room):
            remainder = (remainder << min(room, 32 - shifted)) % modulus
        return ((remainder + self.low % modulus) % modulus).astype(jnp.int32)

    def until(self, step: int) -> Int[Array, "*batch"]:
        """Return the steps left before `step`, which is below 2^31; 0 once it has passed."""
        elapsed = jnp.where(self.high > 0, INT32_MAX, jnp.minimum(self.low, INT32_MAX))
        return jnp.maximum(step - elapsed.astype(jnp.int32), 0)

    def firings(self, period: int, within: Int[ArrayLike, ""]) -> Int[Array, "*batch"]:
        """Count the multiples of `period` that the next `within` steps reach."""
        reached = self.phase(period).astype(jnp.uint32) + jnp.asarray(within).astype(jnp.uint32)
        return (reached // np.uint32(period)).astype(jnp.int32)


Time = Clock | int | Int[Array, ""]
"""A clock, or a plain number of steps."""
