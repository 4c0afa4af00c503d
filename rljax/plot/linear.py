"""Fitted values, and the terms of their Bellman error."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from rljax.plot.curves import dress, panels, whole_ticks

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


def fitted_values(true: Any, fitted: Any, *, title: str | None = None, ax: "Axes | None" = None) -> "Figure":
    """Draw the true value of each state, and one fit [S] or a dictionary of named ones."""
    fits = fitted if isinstance(fitted, Mapping) else {"fitted": fitted}
    _check_lengths({"true": true, **fits})
    ax = ax or panels()[0]
    ax.plot(true, "k.-" if len(true) <= 60 else "k-", linewidth=1, label="true")
    for name, values in fits.items():
        ax.plot(values, label=name)
    whole_ticks(ax.xaxis)
    return dress(ax, "state", "value", title)


def error_terms(
    sizes: Any, model_term: Any, value_term: Any, *, title: str | None = None, ax: "Axes | None" = None
) -> "Figure":
    """Draw the norms of the Bellman error's two terms, and of their sum, against the number of features."""
    _check_lengths({"sizes": sizes, "model_term": model_term, "value_term": value_term})
    ax = ax or panels()[0]
    ax.plot(sizes, model_term, ".-", label="model term")
    ax.plot(sizes, value_term, ".-", label="value term")
    ax.plot(sizes, np.hypot(model_term, value_term), "k:", label="Bellman error")  # They are orthogonal.
    whole_ticks(ax.xaxis)
    return dress(ax, "features", "root mean square", title)


def _check_lengths(lines: Mapping[str, Any]) -> None:
    shapes = {name: np.shape(line) for name, line in lines.items()}
    if len(set(shapes.values())) > 1 or any(len(shape) != 1 for shape in shapes.values()):
        raise ValueError(f"These must be lists of one length, but have the shapes {shapes}.")
