"""Tables of scores: one row for each setting, or for each setting over all its environments."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from jaxtyping import Float, Int

from rljax.config import check_finite, check_name
from rljax.experiment import labels, statistics
from rljax.experiment.labels import Setting
from rljax.experiment.statistics import STATISTICS
from rljax.experiment.trials import Trial
from rljax.plot.text import aligned, html_table

Ranges = Mapping[str, tuple[float, float]]

_HEADINGS = {"mean": "final return", "median": "median", "iqm": "IQM"}


@dataclasses.dataclass(frozen=True, repr=False)
class Summary:
    """Statistics of the scores over seeds. It prints, and shows in a notebook, as a table."""

    settings: list[Setting]
    statistic: str
    steps: Int[np.ndarray, " rows"]
    mean: Float[np.ndarray, " rows"]
    stderr: Float[np.ndarray, " rows"]
    """Of the mean."""
    median: Float[np.ndarray, " rows"]
    iqm: Float[np.ndarray, " rows"]
    """The mean of the middle half."""
    low: Float[np.ndarray, " rows"]
    """With `high`, the 95% interval of `statistic`."""
    high: Float[np.ndarray, " rows"]
    seeds: Int[np.ndarray, " rows"]
    """Runs that have a score."""
    failed: Int[np.ndarray, " rows"]
    """Runs left out because of a fault."""
    cut_short: Int[np.ndarray, " rows"]
    """Evaluation episodes that had not ended at the evaluator's cap."""
    scale: str | None = None
    """How the scores were normalised, if they were."""

    @property
    def agent(self) -> str:
        return ", ".join(dict.fromkeys(str(setting["agent"]) for setting in self.settings))

    def __repr__(self) -> str:
        return "\n".join([aligned(self._rows()), *self._notes()])

    def _repr_html_(self) -> str:
        return html_table(self._rows(), self._notes())

    def _rows(self) -> list[list[Any]]:
        axes, other = labels.axes(self.settings), "mean" if self.statistic == "median" else "median"
        heading = "mean" if self.scale and self.statistic == "mean" else _HEADINGS[self.statistic]
        rows = [[*axes, "steps", "runs" if self.scale else "seeds", "failed", heading, "95% interval", other]]
        for i, setting in enumerate(self.settings):
            interval = f"{self.low[i]:.5g} to {self.high[i]:.5g}" if np.isfinite(self.low[i]) else "undefined"
            value, beside = (f"{getattr(self, name)[i]:.5g}" for name in (self.statistic, other))
            names = [labels.text(setting.get(axis, "")) for axis in axes]
            rows.append(
                [*names, f"{self.steps[i]:,}", self.seeds[i], self.failed[i], value, interval, beside]
            )
        return rows

    def _notes(self) -> list[str]:
        cut_short = f"{self.cut_short.sum()} evaluation episodes were cut short."
        return [note for note in (self.scale, self.cut_short.any() and cut_short) if isinstance(note, str)]


def by_setting(trials: Sequence[Trial], statistic: str, interval: str | None) -> Summary:
    settings = labels.distinguishing([trial.setting for trial in trials])
    rows = [
        {"agent": trial.setting["agent"], **setting} for trial, setting in zip(trials, settings, strict=True)
    ]
    return _summary(rows, [[(trial, trial.scores)] for trial in trials], statistic, interval, None)


def over_environments(trials: Sequence[Trial], statistic: str, ranges: Ranges | None) -> Summary:
    table = crossed(trials)
    tasks = list(next(iter(table.values())))
    scale = f"Over {len(tasks)} environments, each scaled from 0 to 1 by "
    scale += "its lowest and highest score here." if ranges is None else "the given range."
    spans = {task: _span(task, [row[task] for row in table.values()], ranges) for task in tasks}
    rows = [
        [(x, (x.scores - spans[task][0]) / spans[task][1]) for task, x in row.items()]
        for row in table.values()
    ]
    return _summary([dict(key) for key in table], rows, statistic, None, scale)


def crossed(trials: Sequence[Trial]) -> dict[Any, dict[str, Trial]]:
    """Arrange trials by what they try, and then by the task that they try it on."""
    table: dict[Any, dict[str, Trial]] = {}
    axes = [axis for axis in labels.axes([trial.setting for trial in trials]) if not labels.is_of_env(axis)]
    for trial in trials:
        tried = tuple((axis, trial.setting[axis]) for axis in axes if axis in trial.setting)
        table.setdefault(tried, {})[labels.task(trial.setting)] = trial
    tasks = list(dict.fromkeys(task for row in table.values() for task in row))
    for tried, row in table.items():
        if missing := [task for task in tasks if task not in row]:
            raise ValueError(
                f"{labels.label(dict(tried))} was not run on {missing[0]}. Select what they share."
            )
    return {tried: {task: row[task] for task in tasks} for tried, row in table.items()}


def _span(task: str, trials: Sequence[Trial], ranges: Ranges | None) -> tuple[float, float]:
    """Return the score that counts as 0, and the distance to the one that counts as 1."""
    if ranges is None:
        scores = np.ma.masked_invalid(np.concatenate([trial.scores for trial in trials]))
        return (float(scores.min()), float(np.ma.ptp(scores)) or 1.0) if scores.count() else (0.0, 1.0)
    by_name = {name.lower(): bounds for name, bounds in ranges.items()}
    bounds = by_name.get(task.lower(), by_name.get(str(trials[0].setting["env"]).lower()))
    if bounds is None or np.shape(bounds) != (2,):
        raise ValueError(f"ranges must give (low, high) for {task!r}, but got {dict(ranges)}.")
    low, high = (float(check_finite(f"The range of {task}", bound)) for bound in bounds)
    if low >= high:
        raise ValueError(f"The range of {task} must have low < high, but is {bounds}.")
    return low, high - low


def _summary(
    settings: list[Setting],
    rows: Sequence[Sequence[tuple[Trial, np.ndarray]]],
    statistic: str,
    interval: str | None,
    scale: str | None,
) -> Summary:
    statistic, columns = check_name("statistic", statistic, STATISTICS), []
    for row in rows:
        trials, tasks = zip(*row, strict=True)
        _, low, high = statistics.estimate(*tasks, statistic=statistic, interval=interval)
        counted = sum(np.isfinite(scores).sum() for scores in tasks)
        columns.append({
            **{name: statistics.value_of(name, *tasks) for name in STATISTICS},
            "stderr": np.linalg.norm([statistics.mean_interval(x).stderr for x in tasks]) / len(tasks),
            "low": low, "high": high, "seeds": counted, "failed": sum(map(len, tasks)) - counted,
            "steps": max(trial.steps for trial in trials),
            "cut_short": sum(trial.arrays["cut_short"].sum() for trial in trials),
        })  # fmt: skip
    arrays = {name: np.array([column[name] for column in columns]) for name in columns[0]}
    return Summary(settings, statistic, scale=scale, **arrays)
