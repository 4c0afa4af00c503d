"""Learning curves."""

from typing import TYPE_CHECKING, Any, cast

import numpy as np

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.axis import Axis
    from matplotlib.figure import Figure


def panels(
    count: int = 1, size: tuple[float, float] | None = None, columns: int | None = None
) -> list["Axes"]:
    """Return axes on a new figure, side by side or in rows of `columns`."""
    from matplotlib import pyplot

    columns = min(columns or count, count)
    rows = -(-count // columns)
    figure = pyplot.figure(
        figsize=size or ((7, 4) if count == 1 else (4.4 * columns, 3.8 * rows)), layout="constrained"
    )
    pyplot.close(figure)  # The caller owns it: pyplot would keep it alive, and show it twice in a notebook.
    return [figure.add_subplot(rows, columns, place + 1) for place in range(count)]


def curve(
    steps: Any,
    mean: Any,
    low: Any,
    high: Any,
    *,
    label: str,
    ylabel: str,
    xlabel: str = "environment steps",
    title: str | None = None,
    ax: "Axes | None" = None,
) -> "Figure":
    """Draw a line within its band, on `ax` or on a new figure. The line bridges missing values."""
    from matplotlib import ticker

    ax = panels()[0] if ax is None else ax
    present = np.isfinite(mean)
    steps, mean, low, high = (np.asarray(values)[present] for values in (steps, mean, low, high))
    (line,) = ax.plot(steps, mean, label=label, marker="o" if len(steps) == 1 else None)
    ax.fill_between(steps, low, high, color=line.get_color(), alpha=0.2, linewidth=0)
    ax.xaxis.set_major_formatter(ticker.EngFormatter(sep=""))
    return dress(ax, xlabel, ylabel, title)


def dress(ax: "Axes", xlabel: str, ylabel: str, title: str | None) -> "Figure":
    """Label the axes and their lines. A dollar sign, or a leading underscore, is only text."""
    ax.set_xlabel(xlabel, parse_math=False)
    ax.set_ylabel(ylabel, parse_math=False)
    ax.spines[["top", "right"]].set_visible(False)
    ax.grid(alpha=0.3)
    if lines := [line for line in ax.lines if not str(line.get_label()).startswith(("_child", "_nolegend"))]:
        outside: Any = {"loc": "upper left", "bbox_to_anchor": (1, 1), "ncols": -(-len(lines) // 25)}
        place = outside if len(lines) > 6 and len(ax.figure.axes) == 1 else {}
        size = "small" if len(lines) > 3 else None
        legend = ax.legend(lines, ["-"] * len(lines), edgecolor="none", fontsize=size, **place)
        for text, line in zip(legend.get_texts(), lines, strict=True):
            text.set(text=line.get_label(), parse_math=False)
    return titled(ax, title)


def titled(ax: "Axes", title: str | None) -> "Figure":
    if title is not None:
        ax.set_title(title, parse_math=False)
    return cast("Figure", ax.figure)


def whole_ticks(*axes: "Axis") -> None:
    from matplotlib import ticker

    for axis in axes:
        axis.set_major_locator(ticker.MaxNLocator(integer=True, min_n_ticks=1))
