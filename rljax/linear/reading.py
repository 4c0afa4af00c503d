"""Taking in logged transitions as arrays, a block or a model, and naming the row of whatever is wrong."""

from collections.abc import Callable, Mapping
from types import MappingProxyType
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Bool

from rljax import inputs
from rljax.config import is_traced
from rljax.dp import MDP
from rljax.dp.policies import check_model
from rljax.inputs import array_module
from rljax.linear import precision
from rljax.linear.features import Features, Raw, check_features
from rljax.linear.features.base import observations
from rljax.linear.log import Data, Log, slices
from rljax.types import Transition

_FLAGS = ("terminated", "truncated", "next_allowed", "second_terminated")


def take(
    given: Log,
    basis: Any,
    *,
    by_action: bool = False,
    part: int | None = None,
    aliases: Mapping[str, str] = MappingProxyType({}),
    same_widths: bool = True,
    checks: inputs.Checks | None = None,
) -> Data:
    """Check what a solver was given: arrays, or in place of `features` a block or a model.

    Complaints say which `part` of a stream this is, and know the fields by the solver's `aliases`.
    """
    source, basis = given.features, None if basis is None else check_features("basis", basis)
    dtype = precision.of(source.dynamics.rewards if isinstance(source, MDP) else given[:3])
    place: Callable[[int], str] = "row {}".format
    if isinstance(source, Transition | MDP):
        for name in ("rewards", "next_features", "terminated", "truncated", "actions"):
            if getattr(given, name) is not None:
                raise TypeError(f"A block or a model holds its own {name}. Pass features as basis=.")
        if isinstance(source, MDP):
            given, basis = _of_model(source, given, by_action), basis and basis.on(source)
        else:
            given, place = _of_block(source, given, by_action)
        if basis is None and any(obs.ndim == 1 for obs in jax.tree.leaves(given.features)):
            raise ValueError("Discrete observations are not features. Pass basis=, such as OneHot(states).")
        basis = basis or Raw()
    else:
        for name in ("rewards", "next_features", *["actions"] * by_action):
            if getattr(given, name) is None:
                missing = aliases.get(name, name)
                raise TypeError(
                    f"Pass {missing} too, or in place of the arrays a block from rljax.collect. "
                    "For several parts, lstd and brm take iter(parts)."
                )
    in_part = "" if part is None else f" of part {part}"
    data = Data(
        _as_arrays(given, basis),
        basis or Raw(),
        dtype,
        lambda row: place(row) + in_part,
        checks or inputs.Checks(),
        aliases,
    )
    _check_shapes(data)
    if same_widths:
        _check_widths(data)
    _check_values(data)
    flags = {name: getattr(data.log, name) for name in _FLAGS}
    flags = {name: inputs.flags(name, column) for name, column in flags.items() if column is not None}
    return data._replace(log=data.log._replace(**flags))


def _of_block(block: Transition, given: Log, by_action: bool) -> tuple[Log, Callable[[int], str]]:
    """Lay the environments' streams end to end, so that a trace can follow each."""
    block, shape = inputs.on_host(block), np.shape(block.reward)
    if len(shape) not in (1, 2):
        raise ValueError(f"A block has the axes [steps, num_envs], but got {shape}. For many, use jax.vmap.")
    last = (np.arange(shape[0]) == shape[0] - 1).reshape(-1, *[1] * (len(shape) - 1))
    log = given._replace(
        features=block.obs,
        rewards=block.reward,
        next_features=block.next_obs,
        terminated=block.terminated,
        truncated=block.truncated | last,
        actions=block.action if by_action else None,
    )
    if by_action and given.next_allowed is None:
        log = log._replace(next_allowed=block.next_allowed)

    def in_order(name: str, column: Any) -> Any:
        if column.shape[: len(shape)] != shape:
            raise ValueError(
                f"{name} must start with the block's axes {shape}, but has shape {column.shape}."
            )
        return column.swapaxes(0, len(shape) - 1).reshape(-1, *column.shape[len(shape) :])

    log = _each_array(in_order, _as_arrays(log, Raw()))
    return log, lambda row: "step {1} of environment {0}".format(*divmod(row, shape[0]))


def _of_model(mdp: MDP, given: Log, by_action: bool) -> Log:
    """Weigh each transition by its chance, so that every allowed pair of state and action counts once."""
    if not by_action:
        raise TypeError("A model's values depend on a policy. Make arrays of it with reward_process.")
    if any(column is not None for column in given[1:]):
        raise TypeError("A model has no rows of the caller's, so it takes no arrays by row.")
    mdp = inputs.on_host(check_model(mdp))
    rows = mdp.to_rows()
    xp = array_module(rows)
    live = 1 if mdp.terminal is None else ~xp.asarray(mdp.terminal)[rows.state]
    return Log(
        rows.state,
        xp.where(rows.probability > 0, rows.reward, 0),
        rows.next_state,
        rows.terminated,
        rows.probability * live,
        actions=rows.action,
        next_allowed=xp.asarray(mdp.allowed)[rows.next_state] if mdp.masked else None,
    )


def _as_arrays(log: Log, basis: Features | None) -> Log:
    def convert(name: str, given: Any) -> Any:
        if basis is not None and name.endswith("features"):
            return observations(name, given)
        return inputs.numbers(name, given)

    return log._replace(**{name: convert(name, x) for name, x in log._asdict().items() if x is not None})


def _each_array(function: Callable[[str, Any], Any], log: Log) -> Log:
    return jax.tree.map_with_path(lambda path, column: function(path[0].name, column), log)


def _check_shapes(data: Data) -> None:
    log = data.log
    if log.rewards.ndim != 1 or not len(log.rewards):
        raise ValueError(f"rewards must have shape [n], with at least one row, but got {log.rewards.shape}.")
    rows = len(log.rewards)

    def check(name: str, column: Any) -> None:
        if column.ndim and len(column) != rows:
            raise ValueError(
                f"{data.name(name)} has {len(column):,} rows, but rewards has {rows:,}: "
                f"row {min(rows, len(column))} is in only one of them."
            )
        axes = (1, 2) if name == "next_actions" else (2,) if name == "next_allowed" else (1,)
        if not column.ndim or not (name.endswith("features") or column.ndim in axes):
            raise ValueError(f"{name} must have shape [n{', A' * (axes == (2,))}], but got {column.shape}.")

    _each_array(check, log)


def _check_widths(data: Data) -> None:
    """Compare what the basis makes of each, since `PerAction` takes actions and their chances alike."""
    size = data.basis.outline(data.log.features).size
    for name, obs, _ in data.log.observations():
        if not size or data.basis.outline(obs).size != size:
            due, found = jax.tree.map(np.shape, (data.log.features, obs))
            raise ValueError(
                f"{data.name(name)} has shape {found}, but {data.name('features')} has {due}. "
                "They need one width, above 0."
            )


def _check_values(data: Data) -> None:
    log = data.log

    def require(name: str, column: Any, sound: Any, rule: str) -> None:
        def complaint(row: int) -> str:
            entries = np.ravel(column[row])
            worst = entries[np.isfinite(entries).argmin()]
            return f"{data.name(name)} must be {rule}, but has {worst} at {data.place(row)}."

        data.checks.refuse(~sound, complaint)

    for name, obs, ignored in log.observations():
        for part in jax.tree.leaves(obs):
            require(name, part, _finite_rows(part) | ignored, "finite")
    require("rewards", log.rewards, _finite_rows(log.rewards), "finite")
    for name in ("sample_weights", "ratios"):
        if (column := getattr(log, name)) is not None:
            require(name, column, _finite_rows(column) & (column >= 0), "finite and not negative")
    if log.sample_weights is not None:
        data.checks.refuse(~(log.sample_weights > 0).any(), lambda: "sample_weights gives no row any weight.")
    for name in _FLAGS:
        if (column := getattr(log, name)) is not None and column.ndim == 1 and column.dtype != bool:
            require(name, column, (column == 0) | (column == 1), "True or False")


def _finite_rows(column: Any) -> Bool[Any, " n"]:
    """Look a little at a time, so that no array of flags is as large as the column."""
    axes = tuple(range(1, column.ndim))
    if is_traced(column):
        return jnp.isfinite(column).all(axes)
    finite = np.ones(len(column), bool)
    for rows in slices(len(column), 2**20 * len(column) // max(column.size, 1)):
        if not (flags := np.isfinite(column[rows])).all():
            finite[rows] = flags.all(axes)
    return finite
