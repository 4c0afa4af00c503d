"""Learning curves, and scores against one axis of the grid. Each environment gets a panel."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from rljax import plot
from rljax.config import check_name
from rljax.experiment import labels, statistics
from rljax.experiment.labels import Setting
from rljax.experiment.trials import Trial
from rljax.plot.curves import dress, panels
from rljax.storage.trees import under

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

MAX_LINES = 100

_CURVE_RESAMPLES = 999
_STYLES = ("-", "--", ":", "-.")
_NAMES = {"mean": "mean", "median": "median", "iqm": "IQM"}


def learning_curves(
    trials: Sequence[Trial],
    metric: str,
    statistic: str,
    by_episode: bool,
    label: str | None,
    title: str | None,
    ax: "Axes | None",
) -> "Figure":
    sources = {trial: under("by_episode" if by_episode else "metrics", trial.arrays) for trial in trials}
    if not any(sources.values()):
        raise ValueError("This sweep recorded no episodes. Pass it by_episode=n.")
    metric = check_name(
        "metric", metric, dict.fromkeys(name for source in sources.values() for name in source)
    )
    trials = [trial for trial in trials if metric in sources[trial]]
    if any(sources[trial][metric].ndim > 2 for trial in trials):
        raise ValueError(f"Only a metric of single numbers can be drawn, but {metric!r} holds arrays.")
    ylabel = metric.replace("_", " ") + (f" ({_NAMES[statistic]})" if statistic != "mean" else "")
    for panel, heading, (trial,), name in _lines(trials, None, title, ax):
        sound = np.isfinite(trial.scores)
        curves, times, xlabel = sources[trial][metric][sound], trial.report_steps, "environment steps"
        if by_episode:
            finished = np.cumprod(np.isfinite(sources[trial]["episode_length"][sound]).all(0)).sum()
            curves, times, xlabel = curves[:, :finished], np.arange(1, finished + 1), "episode"
        name = name or str(trial.setting["agent"])
        if label is None:
            name += f", {sound.sum()} seed{'s' * int(sound.sum() != 1)}" if len(trials) == 1 else ""
        else:
            name = label if len(trials) == 1 else f"{label}, {name}"
        name += f" ({(~sound).sum()} failed)" if not sound.all() else ""
        figure = plot.curve(
            times,
            *_band(curves, statistic),
            label=name,
            ylabel=ylabel,
            xlabel=xlabel,
            title=heading,
            ax=panel,
        )
    return figure


def sensitivity(
    trials: Sequence[Trial], axis: str, statistic: str, title: str | None, ax: "Axes | None"
) -> "Figure":
    trials = [trial for trial in trials if axis in trial.setting]
    values: list[Any] = list(dict.fromkeys(trial.setting[axis] for trial in trials))
    is_scale = all(type(value) in (int, float) for value in values)
    place = {value: value if is_scale else rank for rank, value in enumerate(values)}
    for panel, heading, line, name in _lines(trials, axis, title, ax):
        line = sorted(line, key=lambda trial: place[trial.setting[axis]])
        x = [place[trial.setting[axis]] for trial in line]
        value, low, high = np.transpose(
            [statistics.estimate(trial.scores, statistic=statistic) for trial in line]
        )
        (drawn,) = panel.plot(x, value, marker="o", label=name or None, linewidth=None if is_scale else 0)
        panel.vlines(x, low, high, color=drawn.get_color(), alpha=0.6)
        for trial, where in zip(line, zip(x, value, strict=True), strict=True):
            if failed := np.isnan(trial.scores).sum():
                _note_failures(panel, where, failed, drawn.get_color())
        if is_scale and 0 < 10 * min(values) <= max(values):
            panel.set_xscale("log")
        if not is_scale or len(values) <= 8:
            panel.set_xticks(list(place.values()), map(labels.text, values), parse_math=False)
            panel.minorticks_off()
        figure = dress(panel, axis, f"final return ({_NAMES[statistic]})", heading)
    return figure


def _note_failures(panel: "Axes", where: tuple[float, float], failed: int, colour: Any) -> None:
    """A setting whose seeds all failed has no point, so its note goes at the foot of the panel."""
    x, y = where
    point, frame = ((x, y), "data") if np.isfinite(y) else ((x, 0), ("data", "axes fraction"))
    panel.update_datalim([(x, 0)], updatey=False)
    panel.autoscale_view()
    panel.annotate(f"{failed} failed", point, (3, 4), frame, "offset points", color=colour, fontsize="small")


def _band(curves: np.ndarray, statistic: str) -> Any:
    if statistic == "mean":
        mean, _, low, high, _ = statistics.mean_interval(curves, axis=0)
        return mean, low, high
    points = [statistics.estimate(at, statistic=statistic, resamples=_CURVE_RESAMPLES) for at in curves.T]
    return np.reshape(points, (-1, 3)).T


def _lines(
    trials: Sequence[Trial], along: str | None, title: str | None, ax: "Axes | None"
) -> Iterator[tuple["Axes", str | None, list[Trial], str]]:
    """Yield each line's panel and its title, the trials that differ only `along` it, and its name."""
    from matplotlib import rcParams, rcsetup

    tasks: dict[str, dict[str, list[Trial]]] = {}
    for trial, shown in zip(trials, labels.distinguishing([trial.setting for trial in trials]), strict=True):
        rest: Setting = {axis: value for axis, value in shown.items() if axis != along}
        task = labels.task(rest) if ax is None else ""
        name = labels.label(
            {axis: value for axis, value in rest.items() if not (task and labels.is_of_env(axis))}
        )
        tasks.setdefault(task, {}).setdefault(name if along else f"{name}\0{id(trial)}", []).append(trial)
    if (count := sum(map(len, tasks.values()))) > MAX_LINES:
        raise ValueError(
            f"A picture has at most {MAX_LINES} lines, but this needs {count}. Select some settings."
        )
    places = panels(len(tasks), columns=3) if ax is None else [ax]
    if title is not None and len(places) > 1:
        places[0].figure.suptitle(title, parse_math=False)
    for panel, (task, lines) in zip(places, tasks.items(), strict=True):
        if ax is None:  # Once the colours run out, the dashes change.
            colours = rcParams["axes.prop_cycle"].by_key()["color"]
            panel.set_prop_cycle(rcsetup.cycler(linestyle=_STYLES) * rcsetup.cycler(color=colours))
        for name, line in lines.items():
            yield panel, task if len(places) > 1 else title or task or None, line, name.partition("\0")[0]
