"""Values, policies and the convergence of planners."""

from typing import TYPE_CHECKING, Any

import numpy as np

from rljax.plot.curves import dress, panels, titled, whole_ticks

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_MOST_LABELS = 32  # Along one side. More would be unreadable.


def value_map(
    values: Any, labels: Any = None, *, title: str | None = None, ax: "Axes | None" = None
) -> "Figure":
    """Colour a grid by `values`, with NaN for a wall, and write each cell's label on it, such as an arrow.

    A large grid shows the labels of evenly spaced cells.
    """
    from matplotlib import colormaps

    values = np.asarray(values, float)
    if values.ndim != 2 or (labels is not None and np.shape(labels) != values.shape):
        shapes = f"{values.shape} and {np.shape(labels)}"
        raise ValueError(f"values and labels must both be [rows, columns], but got {shapes}.")
    ax = ax or panels(size=(6.4, float(np.clip(5.2 * len(values) / values.shape[1], 2, 6)) + 0.4))[0]
    image = ax.imshow(values, cmap=colormaps["viridis"].with_extremes(bad="0.25"), interpolation="nearest")
    ax.figure.colorbar(image, cax=ax.inset_axes((1.03, 0, 0.04, 1)), label="value")
    whole_ticks(ax.xaxis, ax.yaxis)
    stride = -(-max(values.shape) // _MOST_LABELS)
    size = min(16, 0.65 * 72 * ax.bbox.width / ax.figure.dpi * stride / max(values.shape) * 0.85)
    for row in range(stride // 2, len(values) * (labels is not None), stride):
        for column in range(stride // 2, values.shape[1], stride):
            if np.isfinite(value := values[row, column]):
                style = {"color": "black" if np.asarray(image.norm(value)) > 0.55 else "white", "size": size}
                ax.text(
                    column, row, str(labels[row][column]), style, ha="center", va="center", parse_math=False
                )
    return titled(ax, title)


def value_profile(
    values: Any, actions: Any, *, title: str | None = None, ax: "Axes | None" = None
) -> "Figure":
    """Draw the value of each state, and on a second scale its action."""
    ax = ax or panels()[0]
    ax.plot(values, color="C0", marker="." if len(values) <= 50 else None)
    ax.set_xlabel("state")
    ax.set_ylabel("value", color="C0")
    other = ax.twinx()
    other.plot(actions, ".", color="C1", markersize=6 if len(values) <= 200 else 1)
    other.set_ylabel("action", color="C1")
    whole_ticks(ax.xaxis, other.yaxis)
    return titled(ax, title)


def convergence(
    residuals: Any, bounds: Any, *, label: str | None = None, ax: "Axes | None" = None
) -> "Figure":
    """Draw the residual of each iteration, and dashed, the bound on its error."""
    ax = ax or panels()[0]
    iterations, prefix = np.arange(1, len(residuals) + 1), f"{label}: " if label else ""
    marker = "." if len(iterations) <= 50 else None
    # A residual of exactly 0 has no place on the scale, so its line falls off the bottom.
    (line,) = ax.plot(iterations, residuals, marker=marker, label=f"{prefix}residual")
    if np.isfinite(bounds).any():
        ax.plot(iterations, bounds, "--", color=line.get_color(), marker=marker, label=f"{prefix}error bound")
    if np.any(np.asarray(residuals) > 0) or np.isfinite(bounds).any():
        ax.set_yscale("log")
    whole_ticks(ax.xaxis)
    return dress(ax, "iteration", ax.get_ylabel(), None)
