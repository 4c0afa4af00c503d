"""Opening simulators from an id, a function or a ready environment, and closing them."""

import contextlib
import importlib
import re
from collections.abc import Callable, Iterator
from typing import Any

import gymnasium
import numpy as np
from gymnasium.vector import VectorEnv

from rljax.config import check_name
from rljax.packages import require_package
from rljax.simulators import atari
from rljax.simulators.copies import Copies, check_reset
from rljax.simulators.protocol import Simulator
from rljax.simulators.vectors import Vector


class Lent:
    """An environment that the user made, and will close. A save knows it by its name alone."""

    def __init__(self, env: gymnasium.Env | VectorEnv) -> None:
        self.env = env
        self.__name__ = env.spec.id if env.spec else type(env.unwrapped).__name__

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Lent) and other.env is self.env

    def __hash__(self) -> int:
        return id(self.env)


Source = str | Callable[..., Any] | Lent


def registered_ids(wanted: str = "") -> list[str]:
    """List Gymnasium's ids, with Atari's if `wanted` looks like one of those."""
    if re.search("^ale/|noframeskip", wanted.lower()):
        require_package("ale_py", "ale-py", wanted)
        importlib.import_module("ale_py")
    return list(gymnasium.registry)


def check_id(typed: str) -> str:
    """Return an id's known spelling. As in Gymnasium, "module:Id" first imports the module."""
    module, _, name = typed.rpartition(":")
    if module:
        importlib.import_module(module)
    return check_name("Gymnasium environment", name, registered_ids(name))


def probe(source: Source, options: dict[str, Any], mask: str | None) -> tuple[Any, str | None, int | None]:
    """Return the spec, the mask's name if there is a mask, and the number of copies if that is fixed."""
    if isinstance(source, str) and atari.is_game(_registered(source)):
        with opened(source, options, None, 1) as games:
            return games.spec, None, None
    env = source.env if isinstance(source, Lent) else _make(source, options)
    with _closing(_adapted([env], None), is_lent=isinstance(source, Lent)):
        mask = mask if mask in check_reset(env.reset(seed=0))[1] else None
        simulator = _adapted([env], mask)
        simulator.reset(np.arange(simulator.size))
    return (
        simulator.spec,
        mask,
        simulator.size if isinstance(source, Lent) or isinstance(env, VectorEnv) else None,
    )


@contextlib.contextmanager
def opened(source: Source, options: dict[str, Any], mask: str | None, size: int) -> Iterator[Simulator]:
    """Open `size` copies, unless the source is or makes a vector environment."""
    if isinstance(source, Lent):
        simulator = _adapted([source.env], mask)
    elif isinstance(source, str) and atari.is_game(_registered(source)):
        simulator = atari.open_game(_registered(source), options, size)
    else:
        with contextlib.ExitStack() as if_it_fails:
            envs: list[Any] = []
            while len(envs) < size and not (envs and isinstance(envs[0], VectorEnv)):
                envs.append(_make(source, options))
                if_it_fails.callback(envs[-1].close)
            simulator = _adapted(envs, mask)
            if_it_fails.pop_all()
    with _closing(simulator, is_lent=isinstance(source, Lent)):
        yield simulator


@contextlib.contextmanager
def _closing(simulator: Simulator, *, is_lent: bool) -> Iterator[None]:
    """A lent simulator stays open, unless it has been left in the middle of a step."""
    try:
        yield
    except BaseException:
        with contextlib.suppress(Exception):  # The first failure is the cause.
            simulator.close()
        raise
    if not is_lent:
        simulator.close()


def _adapted(envs: list[Any], mask: str | None) -> Simulator:
    return Vector(envs[0], mask) if isinstance(envs[0], VectorEnv) else Copies(envs, mask)


def _registered(name: str) -> Any:
    """Look the id up as it stands. It may come from a save, and so must not name a module to import."""
    if name not in registered_ids(name):
        raise ValueError(f"Gymnasium does not know {name!r}. Import the package that registers it first.")
    return gymnasium.registry[name]


def _make(source: str | Callable[..., Any], options: dict[str, Any]) -> Any:
    try:
        if isinstance(source, str):
            return gymnasium.make(_registered(source), **{"disable_env_checker": True, **options})
        env = source(**options)
    except gymnasium.error.DependencyNotInstalled as missing:
        raise ModuleNotFoundError(f"{getattr(source, '__name__', source)}: {missing}") from missing
    if not isinstance(env, gymnasium.Env | VectorEnv):
        raise TypeError(f"The function must return a Gymnasium environment, but gave {env!r}.")
    return env
