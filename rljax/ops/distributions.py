"""Distributions over actions, with the one interface that policy gradients need."""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, Float, Int

from rljax.keys import Seed, as_key
from rljax.ops import policies
from rljax.ops.arrays import check_same_shape, floats, masked
from rljax.types import Mask

_LOG_SQRT_2PI = math.log(2 * math.pi) / 2


class Categorical(NamedTuple):
    """The softmax of `logits` over the allowed actions."""

    logits: Float[Array, "*batch A"]
    allowed: Mask = None

    @property
    def probs(self) -> Float[Array, "*batch A"]:
        return policies.softmax(self.logits, allowed=self.allowed)

    def _scores(self) -> Float[Array, "*batch A"]:
        policies.check_some_allowed(self.allowed)
        return masked(floats(self.logits), self.allowed)

    def sample(self, key: Seed) -> Int[Array, "*batch"]:
        return jax.random.categorical(as_key(key), self._scores()).astype(jnp.int32)

    def mode(self, key: Seed) -> Int[Array, "*batch"]:
        """Return a likeliest action; `key` breaks ties."""
        return policies.sample(key, policies.greedy(self.logits, self.allowed))

    def log_prob(self, action: Int[Array, "*batch"]) -> Float[Array, "*batch"]:
        return policies.pick(jax.nn.log_softmax(self._scores()), action)

    def entropy(self) -> Float[Array, "*batch"]:
        log_probs = jax.nn.log_softmax(self._scores())
        return -jnp.sum(jnp.exp(log_probs) * jnp.where(log_probs == -jnp.inf, 0, log_probs), axis=-1)


class Gaussian(struct.PyTreeNode):
    """Independent normal draws. An action is the last `action_ndim` axes; `log_std` may broadcast."""

    mean: Float[Array, "*batch_and_action"]
    log_std: Float[Array, "..."]
    action_ndim: int = struct.field(pytree_node=False, default=1)

    def sample(self, key: Seed) -> Float[Array, "*batch_and_action"]:
        mean = floats(self.mean)
        return mean + jnp.exp(floats(self.log_std)) * jax.random.normal(as_key(key), mean.shape, mean.dtype)

    def mode(self, key: Seed | None = None) -> Float[Array, "*batch_and_action"]:
        return floats(self.mean)

    def log_prob(self, action: Float[Array, "*batch_and_action"]) -> Float[Array, "*batch"]:
        action, mean, log_std = floats(action), floats(self.mean), floats(self.log_std)
        check_same_shape(action=action, mean=mean)
        return self._over_action(-(((action - mean) * jnp.exp(-log_std)) ** 2) / 2 - log_std - _LOG_SQRT_2PI)

    def entropy(self) -> Float[Array, "*batch"]:
        return self._over_action(
            jnp.zeros_like(floats(self.mean)) + floats(self.log_std) + _LOG_SQRT_2PI + 0.5
        )

    def _over_action(self, terms: Float[Array, "*batch_and_action"]) -> Float[Array, "*batch"]:
        return terms.sum(tuple(range(-self.action_ndim, 0)))


class SquashedGaussian(NamedTuple):
    """The tanh of independent normal draws, so within (-1, 1). An action is the last axis."""

    mean: Float[Array, "*batch D"]
    log_std: Float[Array, "*batch D"]

    def sample_with_log_prob(self, key: Seed) -> tuple[Float[Array, "*batch D"], Float[Array, "*batch"]]:
        """Draw an action, differentiably, with its log-density (Haarnoja et al. 2018, appendix C).

        The two come together because an action that has rounded to ±1 no longer tells its density.
        """
        mean, log_std = floats(self.mean), floats(self.log_std)
        noise = jax.random.normal(as_key(key), mean.shape, mean.dtype)
        drawn = mean + jnp.exp(log_std) * noise
        log_slope = 2 * (math.log(2) - drawn - jax.nn.softplus(-2 * drawn))  # log(1 - tanh²), kept finite.
        return jnp.tanh(drawn), jnp.sum(-(noise**2) / 2 - log_std - _LOG_SQRT_2PI - log_slope, axis=-1)

    def mode(self, key: Seed | None = None) -> Float[Array, "*batch D"]:
        """Return the squashed mode, which is each entry's median."""
        return jnp.tanh(floats(self.mean))
