"""An environment of pure noise, whose episode ends and successors a check can alter one at a time."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Key

from rljax import spaces
from rljax.config import Settings, setting, static
from rljax.envs import Outcome, Situation
from rljax.spaces import Discrete, Space
from rljax.types import Action, Mask, Obs, Spec

EPISODE_STEPS = 3


class Probe(Settings):
    """Episodes of three steps over the spaces of `spec`. The switches are leaves, and never recompile."""

    spec: Spec = static()
    terminates: bool = setting(False, static=False)
    times_out: bool = setting(True, static=False)
    alter_final: bool = setting(False, static=False)
    """Report another successor on an episode's last step."""
    alter_inner: bool = setting(False, static=False)
    """Report another successor on every other step."""

    def reset(self, key: Key[Array, ""]) -> Situation:
        return Situation(jnp.int32(0), *self._draw(key))

    def step(self, key: Key[Array, ""], state: Any, action: Action) -> tuple[Situation, Outcome]:
        reward_key, next_key, other_key, reset_key = jax.random.split(key, 4)
        ended = state + 1 == EPISODE_STEPS
        reached = Situation(state + 1, *self._draw(next_key))
        altered = jnp.where(ended, self.alter_final, self.alter_inner)
        next_obs = optax.tree.where(altered, self._draw(other_key)[0], reached.obs)
        reward = jax.random.normal(reward_key, dtype=jnp.float32)
        outcome = Outcome(reward, next_obs, ended & self.terminates, ended & self.times_out, reached.allowed)
        return optax.tree.where(ended, self.reset(reset_key), reached), outcome

    def _draw(self, key: Key[Array, ""]) -> tuple[Obs, Mask]:
        parts, structure = jax.tree.flatten(self.spec.observation_space)
        mask_key, *keys = jax.random.split(key, 1 + len(parts))
        obs = spaces.conform(
            self.spec.observation_space, jax.tree.unflatten(structure, map(_sample, keys, parts))
        )
        if not (self.spec.masked and isinstance(self.spec.action_space, Discrete)):
            return obs, None
        chances = jax.random.uniform(mask_key, (self.spec.action_space.n,))
        return obs, (chances < 0.4) | (chances == chances.min())


def _sample(key: Key[Array, ""], space: Space) -> Array:
    if isinstance(space, Discrete):
        return jax.random.randint(key, (), 0, space.n)
    centre, radius = space.centre_and_radius()
    value = centre + radius * jax.random.uniform(key, space.shape, minval=-1)
    return value.round() if space.binary or not np.issubdtype(space.dtype, np.floating) else value
