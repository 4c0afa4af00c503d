"""Environments by name."""

from typing import Any

from rljax.config import check_name
from rljax.dp import MDP
from rljax.envs import gymnax_adapter
from rljax.envs.corridor import ShortCorridor
from rljax.envs.finite import from_mdp
from rljax.envs.protocol import Env
from rljax.types import Spec

_TASKS = {"ShortCorridor": ShortCorridor}


def names() -> list[str]:
    """List the ids that `make` knows: the built-in tasks, then all that gymnax has registered."""
    return [*_TASKS, *gymnax_adapter.registered_ids()]


def make(env: Any, /, **settings: Any) -> Env:
    """Make an environment from an id, an MDP, a gymnax environment or (env, params) pair, or an rljax one.

    Keywords set its parameters, and may be traced: `jax.vmap(lambda x: make("CartPole-v1", gravity=x))`.
    With a gymnax id they may also be arguments of its constructor.
    """
    if isinstance(env, str):
        # Importing gymnax takes seconds, so look at the built-in tasks first.
        known = _TASKS if env.lower() in map(str.lower, _TASKS) else names()
        name = check_name("environment", env, known)
        return _TASKS[name](**settings) if name in _TASKS else gymnax_adapter.from_id(name, settings)
    if isinstance(env, MDP):
        return from_mdp(env, **settings)
    if isinstance(env, type):
        raise TypeError(f"env is the class {env.__name__}. Pass an instance: {env.__name__}().")
    if isinstance(env, gymnax_adapter.GymnaxEnv):
        return env.with_params(settings) if settings else env
    if isinstance(env, tuple) and len(env) == 2 and hasattr(env[0], "default_params"):
        return gymnax_adapter.from_instance(env[0], {"params": env[1], **settings})
    if hasattr(env, "default_params"):
        return gymnax_adapter.from_instance(env, settings)
    if not isinstance(getattr(env, "spec", None), Spec):
        raise TypeError(
            f"env must be an id, an MDP, a gymnax environment or an rljax.envs.Task, but got {env!r}."
        )
    return env.replace(**settings) if settings else env
