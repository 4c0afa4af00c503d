"""The ways in which an obtained value is held against an expected one."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from matplotlib.figure import Figure


class Check(NamedTuple):
    quantity: str
    expected: str
    obtained: str
    allowed: str
    holds: bool


Findings = Iterator[Check | Figure]
Study = Callable[[], Findings]
"""Yields checks, and at most one picture. Its docstring is a title, and then the source and the settings."""


def exact(quantity: str, expected: Any, obtained: Any, tolerance: float = 1e-6) -> Check:
    """Compare a number, or a few, entry by entry."""
    expected, obtained = np.ravel(expected).astype(float), np.ravel(obtained).astype(float)
    places = max(4, round(-np.log10(tolerance))) if tolerance else 0
    holds = expected.shape == obtained.shape and bool((abs(obtained - expected) <= tolerance).all())
    allowed = f"±{tolerance:.2g}" if tolerance else "0"
    return Check(quantity, _shown(expected, places), _shown(obtained, places), allowed, holds)


def simulated(quantity: str, expected: tuple[float, float, int], obtained: Any, runs: int) -> Check:
    """Compare a mean over `runs` with another simulation's (mean, standard error, runs)."""
    mean, stderr, their_runs = expected
    check = exact(quantity, mean, obtained, 4 * stderr * np.sqrt(1 + their_runs / runs))
    return check._replace(expected=f"{mean:g} ± {stderr:g}", obtained=f"{float(obtained):.4g}")


def at_least(quantity: str, floor: float, obtained: Any) -> Check:
    return Check(quantity, f"{floor:g}", f"{float(obtained):.4g}", "or more", bool(obtained >= floor))


def _shown(values: np.ndarray, places: int) -> str:
    # Adding 0 turns -0 into 0.
    return ", ".join(np.format_float_positional(round(value, places) + 0, trim="-") for value in values)
