"""Means and standard errors over runs, gathered a group of runs at a time."""

from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from rljax.bandits import axis
from rljax.kernels import stored


class Moments(NamedTuple):
    """Squares are taken about the mean, so that a large common offset costs no precision."""

    runs: Float[Array, "..."]
    mean: Float[Array, "..."]
    squares: Float[Array, "..."]

    @staticmethod
    def of(values: Float[Array, " runs"], counted: Bool[Array, " runs"], runs: Float[Array, ""]) -> "Moments":
        """Summarise the `runs` values that are `counted`, which come first."""
        origin = jnp.where(counted[0], values[0], 0)  # Equal values then have a spread of exactly 0.
        mean = stored(origin + axis.total(jnp.where(counted, values - origin, 0)) / jnp.maximum(runs, 1))
        return Moments(runs, mean, axis.total(jnp.where(counted, (values - mean) ** 2, 0)))

    def merged(self, other: "Moments") -> "Moments":
        """Pool two groups (Chan, Golub and LeVeque 1979)."""
        runs = self.runs + other.runs
        gap, share = other.mean - self.mean, other.runs / jnp.maximum(runs, 1)
        return Moments(
            runs, self.mean + share * gap, self.squares + other.squares + self.runs * share * gap * gap
        )

    def stderr(self) -> Float[Array, "..."]:
        """Return the standard error of the mean. For one run it is NaN, not 0."""
        return jnp.where(self.runs > 1, jnp.sqrt(self.squares / (self.runs - 1) / self.runs), jnp.nan)
