"""Whole networks: each turns a torso's features into what one kind of agent needs."""

import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import linen as nn
from jaxtyping import Array, Float

from rljax.networks.layers import Dense, cos_pi
from rljax.networks.network import Network
from rljax.ops import Categorical, Gaussian, SquashedGaussian
from rljax.spaces import Discrete
from rljax.types import Mask

Features = Float[Array, "*batch features"]

_COSINES = 64
_LOG_STD_RANGE = -10.0, 2.0


class QNetwork(Network):
    """Q(s, ·) for discrete actions. A dueling one is V(s) + A(s, ·) - mean A (Wang et al. 2016)."""

    dueling: bool = False

    @nn.nowrap
    def outputs(self, features: Features, *inputs: Any) -> Float[Array, "*batch actions"]:
        assert isinstance(self.spec.action_space, Discrete)
        outputs = self.linear(features, (self.spec.action_space.n + self.dueling,), gain=1.0)
        if not self.dueling:
            return outputs
        value, advantages = outputs[..., :1], outputs[..., 1:]
        return value + advantages - advantages.mean(-1, keepdims=True)


class QuantileNetwork(QNetwork):
    """Z_τ(s, ·) = f(ψ(s) ⊙ φ(τ)): the τ-quantile of each action's return (Dabney et al. 2018).

    Its input is the fractions τ: [K, *batch], or [K] for the same ones throughout. It gives [K, *batch, A].
    """

    @nn.nowrap
    def outputs(self, features: Features, *inputs: Any) -> Float[Array, "K *batch actions"]:
        (fractions,), width = inputs, features.shape[-1]
        cosines = cos_pi(fractions.reshape(-1, 1) * np.arange(_COSINES, dtype=np.float32))
        embedding = jax.nn.relu(Dense(width, name="embedding")(cosines))
        mixed = features * embedding.reshape(*fractions.shape, *[1] * (features.ndim - fractions.ndim), width)
        hidden = Dense(width, name="hidden")(mixed.reshape(-1, width))
        return super().outputs(jax.nn.silu(hidden).reshape(mixed.shape))


class ValueNetwork(Network):
    """V(s). It starts at 0, so that it assumes nothing about the size of rewards."""

    @nn.nowrap
    def outputs(self, features: Features, *inputs: Any) -> Float[Array, "*batch"]:
        return self.linear(features, (), gain=0.0)


class CriticNetwork(Network):
    """Q(s, a) for a continuous action [*batch, D], which joins the observation as one more part."""

    @nn.nowrap
    def features(self, parts: list[Float[Array, "N ..."]], *inputs: Any) -> Float[Array, "N ..."]:
        (action,) = inputs
        return super().features([*parts, action.reshape(-1, action.shape[-1])])

    @nn.nowrap
    def outputs(self, features: Features, *inputs: Any) -> Float[Array, "*batch"]:
        return self.linear(features, (), gain=1.0)


class PolicyNetwork(Network):
    """π(·|s): a softmax over the allowed actions, or a Gaussian with a learnt spread over a box.

    It starts nearly uniform, or at the centre of the box with half its width as standard deviation.
    """

    @nn.nowrap
    def outputs(self, features: Features, allowed: Mask = None, *inputs: Any) -> Categorical | Gaussian:
        space = self.spec.action_space
        if isinstance(space, Discrete):
            return Categorical(self.linear(features, (space.n,), gain=0.01), allowed)
        centre, radius = space.centre_and_radius()
        log_std = self.param("log_std", nn.initializers.zeros, space.shape, jnp.float32)
        mean = centre + radius * self.linear(features, space.shape, gain=0.01)
        return Gaussian(mean, np.log(radius) + log_std, len(space.shape))


class SquashedPolicyNetwork(Network):
    """π(·|s) over flat actions in (-1, 1), with a spread that depends on the state."""

    @nn.nowrap
    def outputs(self, features: Features, *inputs: Any) -> SquashedGaussian:
        size = math.prod(self.spec.action_space.shape)
        mean, log_std = jnp.split(self.linear(features, (2 * size,), gain=0.01), 2, axis=-1)
        return SquashedGaussian(mean, jnp.clip(log_std, *_LOG_STD_RANGE))


class DeterministicPolicyNetwork(Network):
    """μ(s): a flat action in (-1, 1)."""

    @nn.nowrap
    def outputs(self, features: Features, *inputs: Any) -> Float[Array, "*batch D"]:
        return jnp.tanh(self.linear(features, (math.prod(self.spec.action_space.shape),), gain=0.01))
