"""Finding the settings that a user means."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from rljax.config import check_count, check_name, unknown
from rljax.experiment import labels
from rljax.experiment.labels import Plain, Setting

Selector = int | str | Mapping[str, Any]
"""A position, a label, the name of an agent or environment, or values for some axes of the grid."""


def matching(settings: Sequence[Setting], selector: Selector, *, exactly: bool = False) -> list[int]:
    """Return the positions of at least one setting."""
    if isinstance(selector, str):
        return _by_name(settings, selector)
    if not isinstance(selector, Mapping):
        return [check_count("setting", selector, -len(settings), len(settings) - 1) % len(settings)]
    found = list(range(len(settings)))
    for name, value in selector.items():
        axis = check_name("axis of the grid", name, labels.axes(settings))
        having = [i for i in found if axis in settings[i]]
        exact = [i for i in having if settings[i][axis] == labels.plain(value)]
        if not (found := exact or [i for i in having if _is_near(settings[i][axis], value)]):
            options = ", ".join(dict.fromkeys(labels.text(settings[i][axis]) for i in having))
            raise ValueError(f"No setting has {axis}={labels.text(value)}. Choose from: {options}.")
    # A setting that leaves an axis out is named in full by fewer values than its neighbours.
    shown, named = labels.distinguishing(settings), {name.lower() for name in selector}
    whole = [i for i in found if {axis.lower() for axis in shown[i]} <= named] if exactly else []
    return whole or found


def only(settings: Sequence[Setting], selector: Selector) -> int:
    first, *others = matching(settings, selector, exactly=True)
    if others:
        examples = "; ".join(labels.label(labels.distinguishing(settings)[i]) for i in (first, others[0]))
        raise ValueError(f"{selector!r} fits {1 + len(others)} settings, such as {examples}. Name one.")
    return first


def _by_name(settings: Sequence[Setting], name: str) -> list[int]:
    shown = labels.distinguishing(settings)
    names = [
        [labels.label(short), *(str(whole[axis]) for axis in labels.NAMED if axis in whole)]
        for short, whole in zip(shown, settings, strict=True)
    ]
    if not (found := [i for i, own in enumerate(names) if name.lower() in map(str.lower, own)]):
        raise ValueError(unknown("setting", name, (option for own in names for option in own if option)))
    return found


def _is_near(stored: Plain, given: Any) -> bool:
    """Another letter case, a float32, or a number as the table prints it, still finds its setting."""
    value = labels.plain(given)
    if isinstance(stored, int | float) and isinstance(value, int | float):
        return math.isclose(stored, value, rel_tol=np.finfo(np.float32).eps) or (
            isinstance(stored, float) and float(labels.text(stored)) == value
        )
    return labels.text(stored).lower() in (
        labels.text(value).lower().removesuffix("()"),
        labels.text(value).lower(),
    )
