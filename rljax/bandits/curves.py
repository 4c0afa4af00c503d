"""What a simulation gives, as arrays, as a table and as pictures."""

import os
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import jax
import numpy as np
from flax import struct
from jaxtyping import Array, Float, Int

from rljax.config import check_name
from rljax.plot.curves import curve, panels
from rljax.plot.text import aligned

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Path = str | os.PathLike[str] | None


class Measures(NamedTuple):
    """Something for each of the three curves."""

    reward: Any
    optimal: Any
    regret: Any


_AXIS_LABELS = Measures("reward", "share of optimal pulls", "regret")


class Curves(struct.PyTreeNode):
    """Means over the runs, for each report. A report covers the steps since the one before."""

    reward: Float[Array, " reports"]
    """Reward for each step."""
    optimal: Float[Array, " reports"]
    """The share of pulls that went to a best arm."""
    regret: Float[Array, " reports"]
    """Pseudo-regret: the best arm's mean minus the pulled arm's, summed from the first step on."""
    stderr: Measures
    """The standard errors of those three."""
    pulls: Int[Array, "runs arms"]
    """How often each run pulled each arm."""
    report_steps: Int[Array, " reports"]
    """The steps taken by the end of each report."""

    def plot(self, path: Path = None, *, label: str | None = None, title: str | None = None) -> "Figure":
        """Draw the three curves with their 95% intervals, and save them if given a path."""
        return plot({label or f"{self.pulls.shape[-2]:,} runs": self}, path, title=title)


Named = Mapping[str, Curves]


def summary(results: Named) -> str:
    """Return a table with a row for each entry: its last report, with standard errors."""
    rows = [["Policy", "Steps", "Reward", "Optimal (%)", "Regret"]]
    for name, curves in _each(results):
        cells = [
            _with_error(scale * getattr(curves, measure)[-1], scale * error[-1])
            for measure, error, scale in zip(Measures._fields, curves.stderr, (1, 100, 1), strict=True)
        ]
        rows.append([name, _last_window(curves), *cells])
    return aligned(rows, left=True, gap=3)


def plot(results: Named, path: Path = None, *, title: str | None = None) -> "Figure":
    """Draw each entry's three curves with their 95% intervals, and save them if given a path."""
    entries = _each(results)
    known = any(np.isfinite(curves.regret).any() for _, curves in entries)
    axes = panels(3 if known else 1)
    for ax, measure, ylabel in zip(axes, Measures._fields, _AXIS_LABELS, strict=False):
        for name, curves in entries:
            figure = curve(
                curves.report_steps, *_band(curves, measure), label=name, xlabel="steps", ylabel=ylabel, ax=ax
            )
    if known:
        axes[1].set_ylim(0, 1.02)
    return _finished(figure, [name for name, _ in entries], path, title)


def plot_study(
    studies: Mapping[str, tuple[Any, Curves | Sequence[Curves]]],
    path: Path = None,
    *,
    measure: str = "reward",
    xlabel: str = "parameter",
    title: str | None = None,
) -> "Figure":
    """Draw the last report against a parameter. With `reports=1`, that is the mean over all the steps.

    Each entry is `(values, curves)`, where `curves` is `jax.vmap` of `simulate` over the values, or a list.
    """
    measure, (ax,) = check_name("measure", measure, Measures._fields), panels()
    entries = {str(name): _stacked(name, *study) for name, study in _not_empty(studies).items()}
    for name, (values, curves) in entries.items():
        last = curves.report_steps[0, -1]
        when = f"after {last:,} steps" if measure == "regret" else f"at steps {_last_window(curves)}"
        ylabel = f"{getattr(_AXIS_LABELS, measure)} {when}"
        band = (part[:, -1] for part in _band(curves, measure))
        figure = curve(values, *band, label=name, xlabel=xlabel, ylabel=ylabel, ax=ax)
        ax.lines[-1].set(marker="o", markersize=4)
    every_value = np.concatenate([values for values, _ in entries.values()])
    if every_value.min() > 0:
        ax.set_xscale("log", base=2)
    ax.xaxis.set_major_formatter("{x:.3g}")
    return _finished(figure, list(entries), path, title)


def _not_empty(results: Any) -> Any:
    if not isinstance(results, Mapping) or not results:
        raise TypeError(f"Pass a dictionary with an entry for each label, but got {type(results).__name__}.")
    return results


def _each(results: Named) -> list[tuple[str, Curves]]:
    for name, curves in _not_empty(results).items():
        if not isinstance(curves, Curves) or curves.reward.ndim != 1:
            raise ValueError(
                f"{name!r} must be the curves of one simulation. For a batch of them, use plot_study, "
                "or take one with jax.tree.map(lambda x: x[i], curves)."
            )
    return [(str(name), jax.device_get(curves)) for name, curves in results.items()]


def _stacked(name: str, values: Any, curves: Any) -> tuple[np.ndarray, Curves]:
    """Return a study in order of its values."""
    values, curves = np.asarray(values, float), jax.device_get(curves)
    if not isinstance(curves, Curves):
        curves = jax.tree.map(lambda *parts: np.stack(parts), *curves)
    if values.ndim != 1 or curves.reward.shape[:-1] != values.shape:
        raise ValueError(
            f"{name!r} must have one simulation for each value, but has values of shape {values.shape} "
            f"and simulations of shape {curves.reward.shape[:-1]}."
        )
    return np.sort(values), jax.tree.map(lambda part: part[np.argsort(values)], curves)


def _band(curves: Curves, measure: str) -> tuple[Any, Any, Any]:
    from scipy.special import stdtrit

    mean = getattr(curves, measure)
    half_width = stdtrit(curves.pulls.shape[-2] - 1, 0.975) * getattr(curves.stderr, measure)
    return mean, mean - half_width, mean + half_width


def _last_window(curves: Curves) -> str:
    *_, before, last = 0, *np.atleast_2d(curves.report_steps)[0, -2:]
    return f"{last:,}" if last == before + 1 else f"{before + 1:,} to {last:,}"


def _with_error(mean: float, error: float) -> str:
    """Show two digits of the error, and the mean to the same place."""
    if not error > 0:
        return "unknown" if np.isnan(mean) else f"{mean:.6g}"
    places = max(0, 1 - int(np.floor(np.log10(error))))
    return f"{mean:,.{places}f} ± {error:,.{places}f}"


def _finished(figure: "Figure", names: list[str], path: Path, title: str | None) -> "Figure":
    """Give all the panels one legend, beside them, where it hides no curve."""
    for ax in figure.axes:
        ax.legend_ = None
    for text in figure.legend(
        figure.axes[0].lines, names, loc="outside right center", frameon=False
    ).get_texts():
        text.set_parse_math(False)
    if title is not None:
        figure.suptitle(title, parse_math=False)
    if path is not None:
        figure.savefig(path, dpi=150)
    return figure
