"""Learning curves."""

from typing import TYPE_CHECKING, Any, cast

import numpy as np

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


def panels(count: int = 1, size: tuple[float, float] | None = None) -> list["Axes"]:
    """Return axes side by side on a new figure."""
    from matplotlib import pyplot

    size = size or ((7, 4) if count == 1 else (4.4 * count, 3.8))
    figure, axes = pyplot.subplots(1, count, figsize=size, layout="constrained", squeeze=False)
    pyplot.close(figure)  # The caller owns it: pyplot would keep it alive, and show it twice in a notebook.
    return list(axes[0])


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
    ax.set_xlabel(xlabel, parse_math=False)
    ax.set_ylabel(ylabel, parse_math=False)
    if title is not None:
        ax.set_title(title, parse_math=False)
    ax.xaxis.set_major_formatter(ticker.EngFormatter(sep=""))
    ax.spines[["top", "right"]].set_visible(False)
    ax.grid(alpha=0.3)
    for text in ax.legend(frameon=False).get_texts():
        text.set_parse_math(False)
    return cast("Figure", ax.figure)
