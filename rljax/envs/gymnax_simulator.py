"""A gymnax environment object, made comparable and given one `step` whatever its vintage."""

import dataclasses
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Key

from rljax.envs.protocol import Outcome


def _layers(env: Any) -> list[Any]:
    """List the wrappers from the outside in, and then the environment itself."""
    return [env, *_layers(vars(env)["_env"])] if "_env" in vars(env) else [env]


def _is_gymnax_own(attribute: Any) -> bool:
    return attribute.__module__.startswith("gymnax.")


def _defines(kind: type, method: str) -> bool:
    """Tell whether a class has its own version of one of `gymnax.Environment`'s methods."""
    return hasattr(kind, method) and getattr(kind, method).__qualname__ != f"Environment.{method}"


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
    elif not _defines(type(env), "is_terminated"):
        twin.is_terminated = twin.is_terminal
    return twin


class _Step(NamedTuple):
    """What a `step` of five or six values said."""

    obs: Any
    state: Any
    reward: Array
    terminated: Array
    truncated: Array
    final_obs: Any
    tells_ends_apart: bool

    @staticmethod
    def of(returned: tuple[Any, ...]) -> "_Step":
        obs, state, reward, *flags, info = returned
        ends = [jnp.asarray(flag).astype(bool).reshape(()) for flag in flags]
        if len(flags) == 1:
            timed_out = ends[0] & jnp.asarray(info.get("truncated", False), bool)
            ends = [ends[0] & (jnp.asarray(info.get("terminated", False), bool) | ~timed_out), timed_out]
        final_obs = info.get("final_observation")
        if jax.tree.map(jnp.shape, final_obs) != jax.tree.map(jnp.shape, obs):
            final_obs = obs
        return _Step(obs, state, reward, ends[0], ends[1], final_obs, len(flags) == 2 or "truncated" in info)

    @property
    def ended(self) -> Array:
        return self.terminated | self.truncated


class Simulator:
    """The static half of a gymnax environment. Equal simulators share their compiled programs."""

    def __init__(self, env: Any, recipe: dict[str, Any] | None = None) -> None:
        self.original, self._identity = env, _fingerprint(env)  # Keeping it keeps those identities unique.
        self.recipe = recipe
        """The id and the arguments that `gymnax.make` had, if they are known."""
        kinds = [type(layer) for layer in _layers(env)]
        # Before gymnax 1.0 an environment folded its time limit into `done`, often through `is_terminal`.
        old_style = _defines(kinds[-1], "is_terminal")
        self._merges_ends = old_style or not _defines(kinds[-1], "is_terminated")
        self._has_own_step = any(hasattr(kind, "step") and not _is_gymnax_own(kind.step) for kind in kinds)
        self.env = _with_is_terminated(env) if old_style else env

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
        step = _Step.of(self.env.step(key, state, action, params))
        merged = self._merges_ends or not step.tells_ends_apart
        successor, terminated = step.final_obs, step.terminated
        if (merged or self._has_own_step) and hasattr(params, "max_steps_in_episode"):
            # Under a longer time limit the same step ends only if it terminates, and otherwise shows its
            # successor. XLA computes what the two steps have in common once.
            longer_limit = dataclasses.replace(params, max_steps_in_episode=params.max_steps_in_episode + 1)
            longer = _Step.of(self.env.step(key, state, action, longer_limit))
            terminated = terminated & longer.terminated if merged else terminated
            if self._has_own_step:
                successor = optax.tree.where(longer.ended, successor, longer.obs)
        if self._has_own_step:  # It may have changed `obs` and left the final observation as it was.
            successor = optax.tree.where(step.ended, successor, step.obs)
        truncated = step.truncated | (step.ended & ~terminated)
        return step.state, step.obs, Outcome(step.reward, successor, terminated, truncated)
