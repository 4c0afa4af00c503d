"""Telling the user how a sweep is going: a progress bar, and a call for each report."""

import contextlib
import dataclasses
from collections.abc import Callable, Iterator, Sequence

import numpy as np
from jaxtyping import Float, Int

from rljax.experiment import labels
from rljax.experiment.groups import Group
from rljax.experiment.labels import Setting


@dataclasses.dataclass(frozen=True)
class Report:
    """One report window of one setting."""

    setting: Setting
    label: str
    steps: int
    seeds: Int[np.ndarray, " seeds"]
    """With several processes, those that this one trains."""
    metrics: dict[str, Float[np.ndarray, "seeds ..."]]

    @property
    def means(self) -> dict[str, float]:
        """The mean of each single-number metric over the seeds that have a value, if any has."""
        present = {name: x[np.isfinite(x)] for name, x in self.metrics.items() if x.ndim == 1}
        return {name: float(values.mean(dtype=float)) for name, values in present.items() if values.size}


@dataclasses.dataclass
class _Follower:
    setting: Setting
    seeds: list[int] = dataclasses.field(default_factory=list)
    shares: list[tuple[Group, slice]] = dataclasses.field(default_factory=list)
    told: int = 0

    def made(self) -> int:
        return min(len(group.reports) for group, _ in self.shares)


class Reporter:
    """Calls back for a setting's report once all its seeds have made it."""

    def __init__(
        self, callback: Callable[[Report], object], groups: Sequence[Group], settings: Sequence[Setting]
    ) -> None:
        self._callback = callback
        followers: dict[int, _Follower] = {}
        for group in groups:
            cohort = group.course.cohort
            members, seeds = np.divmod(group.first + np.arange(group.runs), len(cohort.seeds))
            for member, first, count in zip(
                *np.unique(members, return_index=True, return_counts=True), strict=True
            ):
                position, lanes = cohort.members[member], slice(first, first + count)
                follower = followers.setdefault(position, _Follower(settings[position]))
                follower.seeds += cohort.seeds[seeds[lanes]].tolist()
                follower.shares.append((group, lanes))
        self._followers = list(followers.values())
        for follower in self._followers:
            follower.told = follower.made()  # An earlier call has told of these.

    def tell(self) -> None:
        for follower in self._followers:
            course, setting = follower.shares[0][0].course, follower.setting
            for report in range(follower.told, follower.made()):
                follower.told = report + 1
                numbers = np.concatenate([group.reports[report][lanes] for group, lanes in follower.shares])
                steps, seeds = int(course.ends[report]) * course.block, np.array(follower.seeds)
                self._callback(
                    Report(dict(setting), labels.label(setting), steps, seeds, course.metrics(numbers))
                )


@contextlib.contextmanager
def progress_bar(label: str, done: float, total: float, shown: bool) -> Iterator[Callable[[float], None]]:
    if not shown or done >= total:
        yield lambda steps: None
        return
    from rich.console import Console
    from rich.markup import escape
    from rich.progress import Progress, TimeElapsedColumn

    columns = *Progress.get_default_columns(), TimeElapsedColumn()
    with Progress(*columns, console=Console(stderr=True), refresh_per_second=4, redirect_stdout=False) as bar:
        task = bar.add_task(escape(label), total=total, completed=int(done))
        yield lambda steps: bar.advance(task, steps)
