"""A gymnax environment object, made comparable and given one `step` whatever its vintage."""

import dataclasses
import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Key

from rljax.envs.protocol import Outcome


def _layers(env: Any) -> list[Any]:
    """List the wrappers from the outside in, and then the environment itself."""
    return [env, *_layers(vars(env)["_env"])] if "_env" in vars(env) else [env]


def _is_gymnax_own(attribute: Any) -> bool:
    return attribute.__module__.startswith("gymnax.")


def _fingerprint(value: Any) -> Any:
    """Describe an environment by its class and attributes, and anything opaque by its identity."""
    if isinstance(value, jax.Array) and jnp.issubdtype(value.dtype, jax.dtypes.prng_key):
        value = jax.random.key_data(value)
    if isinstance(value, np.ndarray | jax.Array):
        return value.shape, value.dtype, hash(np.asarray(value).tobytes())
    if isinstance(value, dict):
        return tuple((name, _fingerprint(item)) for name, item in value.items())
    if isinstance(value, list | tuple):
        return tuple(map(_fingerprint, value))
    if hasattr(value, "default_params"):
        return type(value), _fingerprint(vars(value))
    return (type(value), value) if isinstance(value, int | float | str | np.generic | np.dtype) else id(value)


def _with_is_terminated(env: Any) -> Any:
    """Copy an environment written for gymnax 0.x, and define the method that `discount` now calls."""
    twin = object.__new__(type(env))  # `copy.copy` would recurse in a wrapper's `__getattr__`.
    vars(twin).update(vars(env))
    if "_env" in vars(env):
        twin._env = _with_is_terminated(env._env)
    elif type(env).is_terminated.__qualname__ == "Environment.is_terminated":
        twin.is_terminated = twin.is_terminal
    return twin


class Simulator:
    """The static half of a gymnax environment. Equal simulators share their compiled programs."""

    def __init__(self, env: Any) -> None:
        self._original, self._identity = env, _fingerprint(env)  # Keeping it keeps those identities unique.
        core = type(_layers(env)[-1])
        # Before gymnax 1.0, `is_terminal` was the method to override, and it included the time limit.
        self._merges_ends = hasattr(core, "is_terminated") and not _is_gymnax_own(core.is_terminal)
        self.env = _with_is_terminated(env) if self._merges_ends else env

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Simulator) and self._identity == other._identity

    def __hash__(self) -> int:
        return hash(self._identity)

    def __repr__(self) -> str:
        return str(getattr(self.env, "name", type(self.env).__name__))

    @property
    def has_binary_frames(self) -> bool:
        """Whether this is a MinAtar game or Snake, under no wrappers but gymnax's, which keep the values."""
        kinds = [type(layer) for layer in _layers(self.env)]
        homes = ("gymnax.environments.minatar.", "gymnax.environments.misc.snake")
        return all(map(_is_gymnax_own, kinds)) and kinds[-1].__module__.startswith(homes)

    def step(self, key: Key[Array, ""], state: Any, action: Array, params: Any) -> tuple[Any, Any, Outcome]:
        """Return the next state and observation, after any reset, and the outcome before it.

        This calls `step` and not `step_env`, which would pass the wrappers by.
        """
        obs, next_state, reward, *ends, info = self.env.step(key, state, action, params)
        if len(ends) == 1 and {"terminated", "truncated"} <= info.keys():
            ends = [info["terminated"], info["truncated"]]
        if len(ends) == 2 and "final_observation" in info and not self._merges_ends:
            return next_state, obs, Outcome(reward, info["final_observation"], *ends)

        # One flag covers both ends, or the successor is lost. The same step under a longer time limit
        # ends only if the episode terminates, and otherwise shows the successor.
        if hasattr(params, "max_steps_in_episode"):
            params = dataclasses.replace(params, max_steps_in_episode=params.max_steps_in_episode + 1)
        successor, _, _, terminated, *_ = self.env.step(key, state, action, params)
        truncated = functools.reduce(jnp.logical_or, ends) & jnp.logical_not(terminated)
        return (
            next_state,
            obs,
            Outcome(reward, info.get("final_observation", successor), terminated, truncated),
        )
