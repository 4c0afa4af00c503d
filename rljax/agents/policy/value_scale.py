"""PopArt (van Hasselt et al. 2016): a critic that works in units of its own targets, whatever their size."""

from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Float

from rljax.networks.network import Params

_MEMORY = 20  # Blocks that the running moments remember.


class ValueScale(NamedTuple):
    """The running moments of the value targets. V = mean + std * the critic's output."""

    mean: Float[Array, ""]
    std: Float[Array, ""]
    blocks: Float[Array, ""]

    @staticmethod
    def unit() -> "ValueScale":
        return ValueScale(jnp.float32(0), jnp.float32(1), jnp.float32(0))

    def fit(self, targets: Float[Array, "..."], critic: Params) -> tuple["ValueScale", Params]:
        """Move the moments towards those of `targets`, and rescale the critic's head so that V stays put."""
        blocks = jnp.minimum(self.blocks + 1, _MEMORY)
        share, shift = 1 / blocks, targets.mean() - self.mean
        mean = self.mean + share * shift
        variance = (1 - share) * (self.std**2 + share * shift**2) + share * targets.var()
        least = 1e-4 * abs(mean) + 1e-8  # Below this, rounding is all there is to learn.
        std = jnp.maximum(jnp.sqrt(variance), least)
        weights, bias = critic["head"]["weights"], critic["head"]["bias"]
        head = {"weights": weights * self.std / std, "bias": (bias * self.std + self.mean - mean) / std}
        return ValueScale(mean, std, blocks), critic | {"head": head}
