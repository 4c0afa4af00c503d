"""Checking that rewards, means and contexts are float32 arrays within their bounds."""

import math
from typing import Any

import numpy as np
from jaxtyping import Array, Bool, Float

from rljax.config import is_traced
from rljax.inputs import numbers

Bounds = tuple[float, float]

FINITE: Bounds = (-float(np.finfo(np.float32).max), float(np.finfo(np.float32).max))
UNIT: Bounds = (0, 1)
NOT_NEGATIVE: Bounds = (0, FINITE[1])


def within(values: Any, bounds: Bounds) -> Any:
    """Tell which values lie within `bounds`; NaN does not."""
    return (values >= bounds[0]) & (values <= bounds[1])


def describe(bounds: Bounds) -> str:
    if bounds[1] < FINITE[1]:
        return f"in [{bounds[0]:g}, {bounds[1]:g}]"
    return "finite" if bounds == FINITE else f"finite and at least {bounds[0]:g}"


def refuse_unless(
    sound: Bool[np.ndarray, "..."], name: str, values: Any, rule: str, advice: str = ""
) -> None:
    if not sound.all():
        place = tuple(np.argwhere(~sound)[0].tolist())
        entry = f"{name}{list(place)} is" if place else "got"
        raise ValueError(f"{name} must be {rule}, but {entry} {values[place]}. {advice}".strip())


def check_floats(name: str, value: Any, bounds: Bounds = FINITE, advice: str = "") -> Float[Array, "..."]:
    array = numbers(name, value)
    if not is_traced(array):
        array = array if array.dtype in (np.float32, np.float64) else array.astype(np.float64)
        refuse_unless(within(array, bounds), name, array, describe(bounds), advice)
    return array.astype(np.float32)


def check_table(
    name: str, value: Any, layouts: tuple[str, ...], bounds: Bounds = FINITE
) -> Float[Array, "..."]:
    """Check for an array with the axes of one of `layouts`, such as "runs, arms". "" is one number."""
    array = check_floats(name, value, bounds)
    if array.ndim not in (len(layout.split()) for layout in layouts) or not math.prod(array.shape):
        shapes = " or ".join(f"[{layout}]" if layout else "one number" for layout in layouts)
        raise ValueError(f"{name} must be {shapes}, and not empty, but got shape {array.shape}.")
    return array
