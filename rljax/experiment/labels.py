"""Short names for the values of settings."""

import dataclasses
import functools
from collections.abc import Mapping, Sequence
from typing import Any

import jax
import numpy as np

from rljax.envs import Hosted, Smax
from rljax.envs.gymnax_adapter import GymnaxEnv
from rljax.envs.registry import check_id, make
from rljax.storage.describing import Describer, fields_of
from rljax.types import Spec

Plain = bool | int | float | str | None
Setting = dict[str, Plain]
"""What sets some runs apart from the others: a number or a name for each axis of the grid."""


def plain(value: Any) -> Plain:
    """Keep a number or a text as it is, and name anything else."""
    if isinstance(value, np.generic | np.ndarray | jax.Array) and not value.ndim:
        value = Describer()(value)
    return value if isinstance(value, Plain) else text(value)


def text(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:.6g}"
    if isinstance(value, np.ndarray | jax.Array) and value.size > 8:
        return f"array{list(value.shape)}"
    if isinstance(value, np.generic | np.ndarray | jax.Array):
        return text(value.tolist())
    if isinstance(value, list | tuple):
        return f"({', '.join(map(text, value))})"
    if isinstance(value, functools.partial):
        return _call(value.func, value.keywords)
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        defaults = {field.name: field.default for field in dataclasses.fields(value)}
        return _call(type(value), {k: v for k, v in fields_of(value).items() if text(v) != text(defaults[k])})
    return str(getattr(value, "__name__", value))


def agent_name(agent: Any) -> str:
    is_wrapper = hasattr(agent, "agent") and hasattr(agent, "bonus")
    return f"{agent_name(agent.agent)} + {type(agent.bonus).__name__}" if is_wrapper else type(agent).__name__


def env_name(given: Any) -> str:
    if isinstance(given, str):
        return check_id(given)
    env: Any = make(given)
    if isinstance(env, GymnaxEnv):
        return repr(env.simulator)
    if isinstance(env, Hosted | Smax):
        return env.name
    return (
        env_name(env.env)
        if isinstance(getattr(getattr(env, "env", None), "spec", None), Spec)
        else type(env).__name__
    )


def label(setting: Mapping[str, Plain]) -> str:
    return ", ".join(f"{name}=" * (name not in NAMED) + text(setting[name]) for name in axes([dict(setting)]))


def distinguishing(settings: Sequence[Setting]) -> list[Setting]:
    """Leave out the agent and the environment if all the settings have the same."""
    same = [name for name in NAMED if len({setting.get(name) for setting in settings}) == 1]
    return [{name: value for name, value in setting.items() if name not in same} for setting in settings]


NAMED = ("sweep", "agent", "env")
"""The axes whose values speak for themselves."""


def _call(function: Any, arguments: Mapping[str, Any]) -> str:
    return f"{text(function)}({', '.join(f'{name}={text(value)}' for name, value in arguments.items())})"


def axes(settings: Sequence[Setting]) -> list[str]:
    names = list(dict.fromkeys(name for setting in settings for name in setting))
    return [*(name for name in NAMED if name in names), *(name for name in names if name not in NAMED)]


def is_of_env(axis: str) -> bool:
    return axis.split(".")[0] == "env"


def task(setting: Setting) -> str:
    """Name the environment with its parameters."""
    return label({axis: value for axis, value in sorted(setting.items()) if is_of_env(axis)})
