"""What every whole network does before its head: encode observations, run a torso, and remember."""

import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import linen as nn
from flax.errors import InvalidRngError
from jaxtyping import Array, Bool, Float, Key

from rljax import spaces
from rljax.networks.layers import GRU, Head
from rljax.networks.torsos import Branches, channels_last, join
from rljax.spaces import Discrete, Space
from rljax.types import Memory, Obs, Spec

Params = Any
First = Bool[Array, "T N"] | None
"""Marks the steps of a sequence that follow a reset. None stands for a single step."""


def blank_memory(memory_size: int | None, n: int) -> Memory:
    return None if memory_size is None else jnp.zeros((n, memory_size), jnp.float32)


def encode(space: Space, value: Array) -> Float[Array, "N ..."]:
    value = jnp.asarray(value).reshape(-1, *space.shape)
    if isinstance(space, Discrete):
        # One-hot would read an index out of range as a blank, and answer as if nothing were wrong.
        in_range = (value >= 0) & (value < space.n)
        return jnp.where(in_range[:, None], jax.nn.one_hot(value, space.n, dtype=jnp.float32), jnp.nan)
    if channels_last(space.shape) != space.shape:
        value = jnp.moveaxis(value, 1, -1)
    if space.dtype == np.uint8:
        return value.astype(jnp.float32) / float(np.clip(space.high.max(), 1, 255))
    return value.astype(jnp.float32)


class Network(nn.Module):
    """Observations with any leading axes go through `torso`, and a GRU if it has a `memory_size`.

    A subclass defines `outputs`, from the features and any further inputs.
    """

    spec: Spec
    torso: nn.Module
    memory_size: int | None = None

    @nn.nowrap
    def initial_params(self, key: Key[Array, ""], *inputs: Any) -> Params:
        obs = spaces.zeros(self.spec.observation_space, 1)
        variables = self.init(key, obs, *inputs, memory=blank_memory(self.memory_size, 1))
        if extra := sorted(set(variables) - {"params"}):
            raise ValueError(
                f"A network may hold only parameters, but this one holds {extra}. Try nn.LayerNorm."
            )
        return variables["params"]

    @nn.nowrap
    def run(self, params: Params, obs: Obs, *inputs: Any) -> Any:
        return self.recur(params, obs, *inputs)[0]

    @nn.nowrap
    def recur(
        self, params: Params, obs: Obs, *inputs: Any, memory: Memory = None, first: First = None
    ) -> tuple[Any, Memory]:
        """Return the outputs, and the memory after each observation; a feed-forward network has none."""
        try:
            return self.apply({"params": params}, obs, *inputs, memory=memory, first=first)
        except InvalidRngError as error:
            raise ValueError(
                "A network must be deterministic, but this one draws noise, as dropout does."
            ) from error

    @nn.compact
    def __call__(
        self, obs: Obs, *inputs: Any, memory: Memory = None, first: First = None
    ) -> tuple[Any, Memory]:
        space = self.spec.observation_space
        batch = spaces.batch_shape(space, obs)
        features = self.features(jax.tree.leaves(jax.tree.map(encode, space, obs)), *inputs)
        features = features.reshape(*batch, -1)
        if self.memory_size is None:
            return self.outputs(features, *inputs), None
        due = (*(batch if first is None else batch[1:]), self.memory_size)
        if memory is None or jnp.shape(memory) != due:
            raise ValueError(
                f"This network is recurrent, and needs a memory of shape {due}. "
                "Pass memory= from agent.initial_memory(n), or from the last decision."
            )
        memory = GRU(self.memory_size, name="gru")(features, memory, first)
        # The head sees the features too, so that what needs no memory is learnt as fast as without one.
        return self.outputs(jnp.concatenate([features, memory], axis=-1), *inputs), memory

    @nn.nowrap
    def features(self, parts: list[Float[Array, "N ..."]], *inputs: Any) -> Float[Array, "N ..."]:
        if isinstance(self.torso, Branches):
            return self.torso(parts)
        return self.torso(parts[0] if len(parts) == 1 and parts[0].ndim > 1 else join(parts))

    @nn.nowrap
    def outputs(self, features: Float[Array, "*batch features"], *inputs: Any) -> Any:
        raise NotImplementedError

    @nn.nowrap
    def linear(self, features: Float[Array, "*batch F"], shape: tuple[int, ...], gain: float) -> Array:
        """Apply the network's one linear head, whose first weights have the variance gain² / F."""
        outputs = Head(math.prod(shape), gain, name="head")(features.reshape(-1, features.shape[-1]))
        return outputs.astype(jnp.float32).reshape(*features.shape[:-1], *shape)
