"""`rljax report`."""

import dataclasses
from pathlib import Path
from typing import Literal

from rljax.cli import flags, pictures
from rljax.config import check_name
from rljax.experiment import Results, labels, load
from rljax.experiment.pictures import MAX_LINES
from rljax.experiment.statistics import STATISTICS


@dataclasses.dataclass(frozen=True)
class Comparison:
    """What to show."""

    statistic: Literal["mean", "median", "iqm"] = "mean"
    """How to sum up the seeds."""
    metric: str = "episode_return"
    """The metric whose curves to draw."""
    sensitivity: str | None = None
    """Draw the final return against this axis of the grid, instead of curves."""
    select: flags.Assignments = dataclasses.field(default_factory=dict)
    """Show only the settings with these values, such as gamma=0.99."""
    plot: Path | None = None
    """Where to save the picture; by default a new report.png here."""


def run(words: list[str]) -> int:
    folders, options = flags.split_leading(words)
    about = "Compare the sweeps that 'rljax train --out DIR' or rljax.save wrote, and draw them."
    job = flags.parse({"job": Comparison}, options, "rljax report DIR...", about)["job"]
    if not folders:
        raise ValueError("Name at least one folder, as in 'rljax report runs/dqn runs/ppo'.")
    statistic = check_name("statistic", job.statistic, STATISTICS)
    picture = pictures.destination(job.plot, "report")
    results = Results.join({folder: _results_in(folder) for folder in folders}).select(job.select)
    figure = None
    if job.sensitivity is not None:
        figure = results.plot_sensitivity(job.sensitivity, statistic=statistic)
    elif len(results.trials) <= MAX_LINES:
        figure = results.plot(metric=job.metric, statistic=statistic)
    print(results.summary(statistic), *comparison(results, statistic), sep="\n", flush=True)
    if figure:
        figure.savefig(picture, dpi=150)
    print(f"Picture: {picture}" if figure else "There are too many settings to draw. Use --select.")
    return 0


def comparison(results: Results, statistic: str) -> list[str]:
    """Name the best setting, and its chance against the next. With several environments, aggregate first."""
    several = len({labels.task(setting) for setting in results.settings}) > 1
    if len(results.settings) == 1:
        return []
    if not several:
        best = results.settings.index(results.best(statistic))
        rest = Results(results.trials[:best] + results.trials[best + 1 :])
        second = results.trials.index(rest.trials[rest.settings.index(rest.best(statistic))])
        chance, low, high = results.probability_of_improvement(best, second)
        interval = f" (95% interval {low:.2f} to {high:.2f})"
        first_name, second_name = results.labels[best], results.labels[second]
        return ["", f"Best: {first_name}", f"Its chance of beating {second_name} is {chance:.2f}{interval}."]
    try:
        overall = results.aggregate(statistic)
    except ValueError as gap:
        return ["", f"No aggregate: {gap}"]
    return ["", str(overall)] if len(overall.settings) > 1 else []


def _results_in(folder: str) -> Results:
    if not isinstance(saved := load(folder), Results):
        raise ValueError(
            f"{folder} holds one {type(saved).__name__.lower()}, not a sweep. Try 'rljax evaluate'."
        )
    return saved
