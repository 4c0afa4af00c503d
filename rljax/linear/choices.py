"""Checking the actions of a log, and those of the policy that is to be evaluated on it."""

from typing import Any

import numpy as np

from rljax import inputs
from rljax.config import INT32_MAX, check_count, is_traced
from rljax.linear.log import Data


def count_actions(data: Data, num_actions: int | None, policy: Any) -> int:
    log = data.log
    if num_actions is not None:
        return check_count("num_actions", num_actions)
    for table in (log.next_allowed, log.next_actions, policy):
        if table is not None and not callable(table) and table.ndim == 2:
            return table.shape[1]
    if is_traced(log.actions):
        raise TypeError("The actions are traced, so they cannot be counted. Pass num_actions.")
    _check_indices(data, "actions", INT32_MAX)
    return int(np.max(log.actions)) + 1  # type: ignore[arg-type]


def _check_indices(data: Data, name: str, count: int, ignored: Any = False) -> None:
    column, limit = getattr(data.log, name), "" if count == INT32_MAX else f" to {count - 1}"
    data.checks.refuse(
        ~(inputs.is_index(column, count) | ignored),
        lambda row: (
            f"{name} must be whole numbers from 0{limit}, but has {column[row]} at {data.place(row)}."
        ),
    )


def check_choices(data: Data, actions: int, policy: Any) -> None:
    log, ended = data.log, data.log.unused()
    _check_indices(data, "actions", actions)
    if log.next_allowed is not None:
        inputs.shaped("next_allowed", log.next_allowed, n_A=(len(ended), actions))
        data.checks.refuse(
            ~(log.next_allowed.any(1) | ended),
            lambda row: f"next_allowed has no action at {data.place(row)}, where the episode goes on.",
        )
    if (chosen := log.next_actions) is not None and chosen.ndim == 1:
        _check_indices(data, "next_actions", actions, ended)
    elif chosen is not None:
        data.checks.refuse(
            ~((chosen >= 0).all(1) & inputs.sums_to_one(1.0 * chosen.sum(1), actions) | ended),
            lambda row: (
                f"next_actions must be chances that sum to 1, but has {chosen[row]} at {data.place(row)}."
            ),
        )
    if policy is not None and not callable(policy):
        if getattr(log.next_features, "ndim", 0) != 1 or log.next_features.dtype.kind == "f":
            raise ValueError("A table needs states numbered by integers. Make policy a function of one row.")
        _check_indices(data, "next_features", len(policy), ended)
