"""From a grid of values to the agent and the environment of each setting, all checked."""

import dataclasses
import itertools
import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

from rljax import envs
from rljax.agents.protocol import Agent, block_size
from rljax.config import check_name, is_traced
from rljax.experiment import labels
from rljax.experiment.labels import Plain, Setting
from rljax.storage.describing import Describer, fields_of

Grid = Mapping[str, Any] | Sequence[Mapping[str, Any]]

MAX_SETTINGS = 100_000


class Candidate(NamedTuple):
    setting: Setting
    """It always has the keys `agent` and `env`."""
    agent: Agent
    env: envs.Env


class _Choice(NamedTuple):
    name: Plain
    value: Any


def expand(agent: Any, env: Any, grid: Grid | None) -> list[Candidate]:
    """List every combination. Agents change slowest, then environments, then the grid's axes in order."""
    if is_traced((agent, env)):
        raise TypeError("sweep runs on the host. Under jax.jit or jax.vmap, call rljax.train.")
    agents, tasks = (
        _choices("agent", _several(agent, "learn")),
        _choices("env", _several(env, "default_params")),
    )
    rows, made = _rows(grid, len(agents) * len(tasks)), dict[Any, envs.Env]()
    candidates = []
    for one_agent, task, row in itertools.product(agents, tasks, rows):
        row = {"agent": one_agent, "env": task, **row}
        of_env = {path: choice for path, choice in row.items() if labels.is_of_env(path)}
        key = tuple((path, id(choice.value)) for path, choice in of_env.items())
        if key not in made:
            made[key] = changed_env(row["env"].value, _branch("env", of_env))
        own = {path: choice for path, choice in row.items() if path not in of_env and path != "agent"}
        block_size(row["agent"].value)
        changed = _changed(
            row["agent"].value, {path.removeprefix("agent."): x for path, (_, x) in own.items()}
        )
        block_size(changed)
        candidates.append(Candidate({path: choice.name for path, choice in row.items()}, changed, made[key]))
    counts = Counter(tuple(sorted(candidate.setting.items())) for candidate in candidates)
    if repeated := [setting for setting, count in counts.items() if count > 1]:
        raise ValueError(f"The grid has one setting twice: {labels.label(dict(repeated[0]))}.")
    return candidates


def members(agent: Any, env: Any) -> dict[str, list[Any]]:
    """List the agents and the environments that were given, if any."""
    agents = [] if agent is None else _values(_several(agent, "learn"))
    tasks = [] if env is None else _values(_several(env, "default_params"))
    return {"agent": agents, "env": [envs.make(task) for task in tasks]}


def values_in(grid: Grid | None) -> list[Any]:
    return [choice.value for row in _rows(grid, 1) for choice in row.values()]


def _values(collection: Any) -> list[Any]:
    return list(collection.values() if isinstance(collection, Mapping) else collection)


def _several(given: Any, mark: str) -> Any:
    """Tell a collection from one agent or environment, which may itself be a tuple."""
    is_pair = isinstance(given, tuple) and [hasattr(part, mark) for part in given] == [True, False]
    is_collection = isinstance(given, list | tuple | Mapping) and not hasattr(given, mark) and not is_pair
    return given if is_collection else [given]


def _rows(grid: Grid | None, repeats: int) -> list[dict[str, _Choice]]:
    if grid is None or isinstance(grid, Mapping):
        axes = {_path(path): _choices(path, values) for path, values in (grid or {}).items()}
        _check_distinct(grid or {})
        _check_size(repeats * math.prod(map(len, axes.values())))
        return [dict(zip(axes, row, strict=True)) for row in itertools.product(*axes.values())]
    if not isinstance(grid, Sequence) or not grid or not all(isinstance(row, Mapping) for row in grid):
        raise TypeError(f"grid must be a dict of lists, or a list of dicts, but got {grid!r}.")
    _check_size(repeats * len(grid))
    for row in grid:
        _check_distinct(row)
    rows: list[dict[str, _Choice]] = [{} for _ in grid]
    for path in dict.fromkeys(path for row in grid for path in row):
        having = [i for i, row in enumerate(grid) if path in row]
        for i, choice in zip(having, _choices(path, [grid[i][path] for i in having]), strict=True):
            rows[i][_path(path)] = choice
    return rows


def _path(path: Any) -> str:
    if not isinstance(path, str):
        raise TypeError(f"A grid's keys are names such as 'gamma' or 'env.length', but got {path!r}.")
    head, dot, rest = path.partition(".")
    return head.lower() + dot + rest if head.lower() in ("agent", "env") else path


def _check_distinct(paths: Iterable[str]) -> None:
    for path, count in Counter(_path(path).lower().removeprefix("agent.") for path in paths).items():
        if count > 1:
            raise ValueError(f"The grid names {path} twice. Give it once, with all its values.")


def _check_size(settings: int) -> None:
    if settings > MAX_SETTINGS:
        raise ValueError(f"A sweep takes at most {MAX_SETTINGS:,} settings, but this one has {settings:,}.")


def _choices(path: str, values: Any) -> list[_Choice]:
    """Name each value. Different values that would share a name are told apart."""
    if isinstance(values, str) or not isinstance(values, Iterable) or getattr(values, "ndim", 1) == 0:
        raise TypeError(
            f"The grid needs a list of values for {path!r}, but got {values!r}. Write [{values!r}]."
        )
    if isinstance(values, Mapping):
        choices = [_Choice(labels.plain(name), value) for name, value in values.items()]
    else:
        values = sorted(values, key=labels.text) if isinstance(values, set | frozenset) else values
        values = np.asarray(values) if isinstance(values, jax.Array) else values
        choices = _told_apart(path, [_Choice(_name(_path(path), value), value) for value in values])
    if not choices:
        raise ValueError(f"There are no values for {path!r}.")
    return choices


def _name(path: str, value: Any) -> Plain:
    if path == "env":
        return labels.env_name(value)
    return labels.agent_name(value) if path == "agent" else labels.plain(value)


def _told_apart(path: str, choices: list[_Choice]) -> list[_Choice]:
    if path == "agent" and len({choice.name for choice in choices}) < len(choices):
        choices = [_Choice(labels.text(value).removesuffix("()"), value) for _, value in choices]
    counts, kinds, named = Counter(name for name, _ in choices), dict[Plain, list[Any]](), []
    for name, value in choices:
        if counts[name] > 1 and not isinstance(value, Plain):
            seen, description = kinds.setdefault(name, []), Describer()(value)
            seen += [description] * (description not in seen)
            name = f"{name} #{seen.index(description) + 1}" if seen.index(description) else name
        named.append(_Choice(name, value))
    return named


def _branch(head: str, row: dict[str, _Choice]) -> dict[str, Any]:
    return {path.removeprefix(f"{head}."): value for path, (_, value) in row.items() if path != head}


def changed_env(given: Any, changes: dict[str, Any]) -> envs.Env:
    """A wrapper hands on the parameters that are not its own."""
    if not dataclasses.is_dataclass(given) or "env" not in fields_of(given):
        return envs.make(given, **changes)
    own = {name: value for name, value in changes.items() if name in fields_of(given)}
    inner = {name.removeprefix("env."): value for name, value in changes.items() if name not in own}
    return (
        envs.make(given, **own, env=changed_env(fields_of(given)["env"], inner))
        if changes
        else envs.make(given)
    )


def _changed(owner: Any, changes: dict[str, Any]) -> Any:
    """Make all the changes at once, since some settings are checked against others."""
    if not changes:
        return owner
    if not dataclasses.is_dataclass(owner) or isinstance(owner, type):
        raise TypeError(
            f"The grid cannot set {next(iter(changes))!r} of {owner!r}. Vary the whole value instead."
        )
    current, branches = fields_of(owner), dict[str, dict[str, Any]]()
    for path, value in changes.items():
        is_inner = "agent" in current and path.partition(".")[0].lower() not in current
        head, _, rest = (f"agent.{path}" if is_inner else path).partition(".")  # A wrapper hands it on.
        branches.setdefault(check_name(f"{type(owner).__name__} setting", head, current), {})[rest] = value
    new = {name: _changed(branch.pop("", current[name]), branch) for name, branch in branches.items()}
    for name, value in new.items():  # An agent of the user's may not tidy its own.
        if (
            isinstance(current[name], float)
            and isinstance(value, int | np.number)
            and not isinstance(value, bool)
        ):
            new[name] = float(value)
    return dataclasses.replace(owner, **new)
