"""Opening simulators from an id, a function or a ready environment, and closing them."""

import contextlib
import importlib.util
import re
from collections.abc import Callable, Iterator
from typing import Any

import gymnasium
import numpy as np
from gymnasium.vector import AsyncVectorEnv, SyncVectorEnv, VectorEnv

from rljax.config import check_name
from rljax.packages import require_package
from rljax.simulators import atari
from rljax.simulators.copies import Copies, check_reset
from rljax.simulators.protocol import Simulator
from rljax.simulators.vectors import Vector, close


class Lent:
    """An environment that the user made, and will close. A save knows it by its name and `settings`."""

    def __init__(self, env: gymnasium.Env | VectorEnv) -> None:
        self.env = env
        self.__name__ = env.spec.id if env.spec else type(env.unwrapped).__name__

    def settings(self) -> dict[str, Any]:
        """Return the arguments that `gymnasium.make` was given, if it made this or its first copy."""
        core = self.env.unwrapped
        has_copies = isinstance(core, SyncVectorEnv | AsyncVectorEnv)
        spec = core.get_attr("spec")[0] if has_copies else core.spec  # type: ignore[union-attr]
        return {"id": spec.id, **spec.kwargs} if spec else {}

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Lent) and other.env is self.env

    def __hash__(self) -> int:
        return id(self.env)


Source = str | Callable[..., Any] | Lent


def registered_ids(wanted: str = "") -> list[str]:
    """List Gymnasium's ids, with Atari's if `wanted` looks like one of those."""
    if re.search("^ale/|noframeskip", wanted.lower()):
        require_package("ale_py", "ale-py", wanted)
    if re.search("^ale/|-v[04]$", wanted.lower()) and importlib.util.find_spec("ale_py"):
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
    with _made(source, options, 1) as (env,):
        _adapted([env], None)  # It refuses spaces before anything is asked of them.
        mask = mask if mask in check_reset(env.reset(seed=0))[1] else None
        simulator = _adapted([env], mask)
        simulator.reset(np.arange(simulator.size))
    is_fixed = isinstance(source, Lent) or isinstance(env, VectorEnv)
    return simulator.spec, mask, simulator.size if is_fixed else None


@contextlib.contextmanager
def opened(source: Source, options: dict[str, Any], mask: str | None, size: int) -> Iterator[Simulator]:
    """Open `size` copies, unless the source is or makes a vector environment."""
    if isinstance(source, str) and atari.is_game(_registered(source)):
        with atari.opened(_registered(source), options, size) as games:
            yield games
    else:
        with _made(source, options, size) as envs:
            yield _adapted(envs, mask)


@contextlib.contextmanager
def _made(source: Source, options: dict[str, Any], size: int) -> Iterator[list[Any]]:
    """Make environments, and close them. A lent one stays open, unless a failure left it in mid-step."""
    envs: list[Any] = [source.env] if isinstance(source, Lent) else []
    try:
        while (
            not isinstance(source, Lent)
            and len(envs) < size
            and not (envs and isinstance(envs[0], VectorEnv))
        ):
            envs.append(_make(source, options))
        yield envs
    except BaseException:
        for env in envs:
            with contextlib.suppress(Exception):  # The first failure is the cause.
                close(env)
        raise
    for env in () if isinstance(source, Lent) else envs:
        close(env)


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
