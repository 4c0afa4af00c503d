"""Whole networks: observations with any leading axes go through a torso to one linear head."""

import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import linen as nn
from flax.errors import InvalidRngError
from jaxtyping import Array, Float, Key

from rljax import spaces
from rljax.networks.torsos import uniform_init
from rljax.ops import Categorical, Gaussian
from rljax.spaces import Discrete, Space
from rljax.types import Mask, Obs, Spec

Params = Any


def _encode(space: Space, value: Array) -> Float[Array, "N ..."]:
    value = jnp.asarray(value).reshape(-1, *space.shape)
    if isinstance(space, Discrete):
        # One-hot would read an index out of range as a blank, and answer as if nothing were wrong.
        in_range = (value >= 0) & (value < space.n)
        return jnp.where(in_range[:, None], jax.nn.one_hot(value, space.n, dtype=jnp.float32), jnp.nan)
    if space.dtype == np.uint8:
        return value.astype(jnp.float32) / float(np.clip(space.high.max(), 1, 255))
    return value.astype(jnp.float32)


class Head(nn.Module):
    """A linear layer with a row of weights for each output, in which layout XLA's gradient is the faster."""

    outputs: int
    gain: float

    @nn.compact
    def __call__(self, features: Float[Array, "N features"]) -> Float[Array, "N outputs"]:
        shape = (self.outputs, features.shape[-1])
        weights = self.param("weights", uniform_init(self.gain, in_axis=1, out_axis=0), shape, jnp.float32)
        bias = self.param("bias", nn.initializers.zeros, (self.outputs,), jnp.float32)
        return jnp.einsum("nf,of->no", features, weights) + bias


class _Network(nn.Module):
    spec: Spec
    torso: nn.Module

    @nn.nowrap
    def initial_params(self, key: Key[Array, ""]) -> Params:
        variables = self.init(key, spaces.zeros(self.spec.observation_space, 1))
        if extra := sorted(set(variables) - {"params"}):
            raise ValueError(
                f"A network may hold only parameters, but this one holds {extra}. Try nn.LayerNorm."
            )
        return variables["params"]

    @nn.nowrap
    def run(self, params: Params, *inputs: Any) -> Any:
        try:
            return self.apply({"params": params}, *inputs)
        except InvalidRngError as error:
            raise ValueError(
                "A network must be deterministic, but this one draws noise, as dropout does."
            ) from error

    @nn.nowrap
    def _head(self, obs: Obs, shape: tuple[int, ...], gain: float) -> Float[Array, "..."]:
        space = self.spec.observation_space
        batch = spaces.batch_shape(space, obs)
        parts = jax.tree.leaves(jax.tree.map(_encode, space, obs))
        x = parts[0] if len(parts) == 1 else jnp.hstack([part.reshape(len(part), -1) for part in parts])
        features = self.torso(x[:, None] if x.ndim == 1 else x).reshape(len(x), -1)
        outputs = Head(math.prod(shape), gain, name="head")(features)
        return outputs.astype(jnp.float32).reshape(*batch, *shape)


class QNetwork(_Network):
    """Q(s, ·) for discrete actions."""

    @nn.compact
    def __call__(self, obs: Obs) -> Float[Array, "*batch actions"]:
        assert isinstance(self.spec.action_space, Discrete)
        return self._head(obs, (self.spec.action_space.n,), gain=1.0)


class ValueNetwork(_Network):
    """V(s). It starts at 0, so that it assumes nothing about the size of rewards."""

    @nn.compact
    def __call__(self, obs: Obs) -> Float[Array, "*batch"]:
        return self._head(obs, (), gain=0.0)


class PolicyNetwork(_Network):
    """π(·|s): a softmax over discrete actions, or a Gaussian with a learnt spread over a box.

    It starts nearly uniform, or at the centre of the box with half its width as standard deviation.
    """

    @nn.compact
    def __call__(self, obs: Obs, allowed: Mask = None) -> Categorical | Gaussian:
        space = self.spec.action_space
        if isinstance(space, Discrete):
            return Categorical(self._head(obs, (space.n,), gain=0.01), allowed)
        centre, radius = space.centre_and_radius()
        log_std = self.param("log_std", nn.initializers.zeros, space.shape, jnp.float32)
        mean = centre + radius * self._head(obs, space.shape, gain=0.01)
        return Gaussian(mean, np.log(radius) + log_std, len(space.shape))
