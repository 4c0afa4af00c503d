"""An rljax environment as a Gymnasium one."""

from typing import Any

import gymnasium
import jax
import jax.numpy as jnp
import numpy as np
from gymnasium import spaces as gym
from jaxtyping import Array, Key

from rljax import envs
from rljax.config import check_name
from rljax.envs import Env, Outcome, Situation
from rljax.experiment.painting import as_frame, painter
from rljax.keys import split
from rljax.spaces import Box, Discrete, Spaces


def to_gymnasium(env: Any, /, *, render_mode: str | None = None, **settings: Any) -> gymnasium.Env:
    """Wrap anything that `rljax.envs.make` takes, with those settings, for a library that speaks Gymnasium.

    A mask is `info["action_mask"]`. With several players, observations and actions have a row for each.
    """
    made = envs.make(env, **settings)
    if isinstance(made, envs.Hosted):
        raise TypeError(f"{made.name} is a Gymnasium environment already. Use gymnasium.make.")
    return _Outward(made, render_mode and check_name("render_mode", render_mode, ["rgb_array"]))


class _Outward(gymnasium.Env):
    metadata = {"render_modes": ["rgb_array"], "render_fps": 25}  # noqa: RUF012

    def __init__(self, env: Env, render_mode: str | None) -> None:
        self._env, self.render_mode = env, render_mode
        self._paint = painter(env) if render_mode else None
        self._situation: Situation | None = None
        spaces = _converted(env.spec.observation_space), _converted(env.spec.action_space)
        if env.spec.players > 1:
            spaces = tuple(gymnasium.vector.utils.batch_space(x, env.spec.players) for x in spaces)  # type: ignore[assignment]
        self.observation_space, self.action_space = spaces

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        self._key, self._situation = _reset(
            self._env, self.np_random.integers(2**32, size=2, dtype=np.uint32)
        )
        assert self._situation is not None
        self._shown = self._situation
        return _reported(self._situation.obs, self._situation.allowed, self.observation_space)

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        if self._situation is None:
            raise gymnasium.error.ResetNeeded("Call reset before the first step, and after an episode ends.")
        is_discrete, action = isinstance(self._env.spec.action_space, Discrete), np.asarray(action)
        if action.shape != self.action_space.shape or (is_discrete and action not in self.action_space):
            raise ValueError(f"The action must lie in {self.action_space}, but got {action!r}.")
        move = action.astype(np.int32 if is_discrete else np.float32)
        self._key, reached, outcome = _step(self._env, self._key, self._situation.state, move)
        terminated, truncated = bool(outcome.terminated), bool(outcome.truncated)
        self._situation = None if terminated or truncated else reached
        self._shown = self._situation or self._shown._replace(obs=outcome.next_obs)
        obs, info = _reported(outcome.next_obs, outcome.next_allowed, self.observation_space)
        return obs, float(outcome.reward), terminated, truncated, info

    def render(self) -> Any:
        return self._paint and as_frame(self._paint(*jax.device_get((self._shown.state, self._shown.obs))))


@jax.jit
def _reset(env: Env, words: Array) -> tuple[Key[Array, ""], Situation]:
    key, reset_key = split(jax.random.wrap_key_data(jnp.asarray(words), impl="threefry2x32"), 2)
    return key, env.reset(reset_key)


@jax.jit
def _step(
    env: Env, key: Key[Array, ""], state: Any, action: Array
) -> tuple[Key[Array, ""], Situation, Outcome]:
    key, step_key = split(key, 2)
    return key, *env.step(step_key, state, action)


def _converted(space: Spaces) -> gymnasium.Space:
    if isinstance(space, Discrete):
        return gym.Discrete(space.n)
    if isinstance(space, Box):
        whole = np.iinfo(space.dtype) if space.dtype.kind in "iu" else None
        limits = (whole.min, whole.max) if whole else (0, 1) if space.dtype == bool else (-np.inf, np.inf)
        low, high = (np.float64(bound).clip(*limits).astype(space.dtype) for bound in (space.low, space.high))
        return gym.Box(np.asarray(low), np.asarray(high), space.shape, space.dtype.type)
    if isinstance(space, dict):
        return gym.Dict({name: _converted(part) for name, part in space.items()})
    return gym.Tuple(map(_converted, space))


def _reported(obs: Any, allowed: Any, space: gymnasium.Space) -> tuple[Any, dict[str, Any]]:
    return _plain(obs, space), {} if allowed is None else {"action_mask": np.array(allowed, np.int8)}


def _plain(obs: Any, space: Any) -> Any:
    if isinstance(space, gym.Dict):
        return {name: _plain(obs[name], part) for name, part in space.items()}
    if isinstance(space, gym.Tuple):
        return tuple(map(_plain, obs, space.spaces))
    return int(obs) if isinstance(space, gym.Discrete) else np.array(obs, space.dtype)
