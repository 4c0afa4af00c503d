"""Running normalisation of observations and rewards.

It is part of an agent's state and changes only in `learn`, so evaluation finds it frozen. The loop never
sees what it does, so reported returns are the environment's own.
"""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jaxtyping import Array, Float

from rljax import spaces
from rljax.agents.settings import DeepSettings
from rljax.config import Real
from rljax.ops import Moments
from rljax.spaces import Box, Space
from rljax.types import Obs, Spec, Transition

_MOST_DEVIATIONS = 10.0  # An entry that had never changed would otherwise be huge when it first does.


def _has_any_scale(space: Space) -> bool:
    """Indices, bits and bytes reach a network between 0 and 1 already."""
    return isinstance(space, Box) and not space.binary and space.dtype not in (np.uint8, bool)


class Normaliser(struct.PyTreeNode):
    """What an agent has measured of its inputs. Whatever it does not normalise is None, and costs nothing."""

    obs_moments: tuple[Moments | None, ...]
    """One for each part of an observation."""
    return_moments: Moments | None
    returns: Float[Array, " N"] | None
    """Each environment's rewards so far in its episode, with the older ones discounted."""
    largest_return: Float[Array, ""] | None
    spec: Spec = struct.field(pytree_node=False)

    @staticmethod
    def of(agent: DeepSettings, spec: Spec) -> "Normaliser":
        normaliser = Normaliser.of_observations(spec, agent.normalise_obs)
        if not agent.normalise_rewards:
            return normaliser
        returns, largest = jnp.zeros(agent.num_envs * spec.players, jnp.float32), jnp.zeros((), jnp.float32)
        return Normaliser(normaliser.obs_moments, Moments.empty(), returns, largest, spec)

    @staticmethod
    def of_observations(spec: Spec, active: bool = True) -> "Normaliser":
        parts = jax.tree.leaves(spec.observation_space)
        moments = tuple(
            Moments.empty(part.shape) if active and _has_any_scale(part) else None for part in parts
        )
        return Normaliser(moments, None, None, None, spec)

    def obs(self, obs: Obs) -> Obs:
        """Return observations as the networks see them."""
        spaces.batch_shape(self.spec.observation_space, obs)  # Before broadcasting can hide a wrong shape.
        structure: Any = jax.tree.structure(self.spec.observation_space)
        return structure.unflatten(
            moments.standardise(part).clip(-_MOST_DEVIATIONS, _MOST_DEVIATIONS) if moments else part
            for moments, part in zip(self.obs_moments, structure.flatten_up_to(obs), strict=True)
        )

    @property
    def reward_scale(self) -> Real:
        """The root mean square of `returns`: the unit in which the networks see rewards and values.

        The usual standard deviation is 0 where every episode pays the same, and then needs a clip, which
        changes what is best to do. Where rewards are rare, a tenth of the largest return takes its place.
        """
        if self.return_moments is None or self.largest_return is None:
            return 1.0
        size = jnp.sqrt(self.return_moments.mean**2 + self.return_moments.variance)
        size = jnp.maximum(size, self.largest_return / _MOST_DEVIATIONS)
        return jnp.where(size > 0, size, 1)

    def add_obs(self, block: Transition) -> "Normaliser":
        parts = zip(self.obs_moments, jax.tree.leaves(block.obs), strict=True)
        return self.replace(obs_moments=tuple(moments and moments.add(part) for moments, part in parts))

    def add_rewards(self, block: Transition, gamma: Real) -> "Normaliser":
        if self.return_moments is None or self.returns is None or self.largest_return is None:
            return self

        def step(returns: Array, now: tuple[Array, Array]) -> tuple[Array, Array]:
            reward, first = now
            returns = (reward + gamma * jnp.where(first, 0, returns)).astype(jnp.float32)
            return returns, returns

        latest, every = jax.lax.scan(step, self.returns, (block.reward, block.first))
        largest = jnp.maximum(self.largest_return, abs(every).max())
        return self.replace(
            return_moments=self.return_moments.add(every), returns=latest, largest_return=largest
        )
