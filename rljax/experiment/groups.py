"""A group of runs that train in step, and how far it has come."""

import dataclasses
import functools
import time
from collections.abc import Generator, Iterator

import jax
import numpy as np
from jaxtyping import Float, Int

from rljax.clock import Clock
from rljax.config import INT32_MAX
from rljax.experiment.cohorts import Cohort
from rljax.experiment.hosted import HostedPrograms
from rljax.experiment.programs import Carry, Programs, Shared, Steps, Stints
from rljax.storage.folders import Arrays
from rljax.storage.trees import to_arrays

EVALUATION = "eval_return"

_CALL_SECONDS = 0.25  # Progress shows, and Ctrl-C is heard, between calls.
_FASTEST_GROWTH = 16


def group_name(cohort: int, first_run: int) -> str:
    return f"{cohort}-{first_run}"


@dataclasses.dataclass
class Course:
    """How a cohort's runs are trained: its programs, and the blocks at which it reports."""

    number: int
    cohort: Cohort
    block: int
    programs: Programs | HostedPrograms
    ends: Int[np.ndarray, " reports"]
    evaluates: bool
    blocks_per_call: int = 1
    """It follows the measured speed, and changes no result."""

    @property
    def lanes(self) -> int:
        return self.programs.carry.window.lost.shape[0]

    @functools.cached_property
    def shared(self) -> Shared:
        return jax.device_put(self.cohort.shared, self.programs.whole)

    def make_groups(self) -> list["Group"]:
        return [Group(self, first) for first in range(0, self.cohort.runs, self.lanes)]

    def metrics(self, reports: Float[np.ndarray, "... numbers"]) -> dict[str, Float[np.ndarray, "..."]]:
        with np.errstate(invalid="ignore", divide="ignore"):
            metrics = self.programs.carry.window.totals.replace(vector=reports).report()
        return {**metrics, EVALUATION: reports[..., -1]} if self.evaluates else metrics

    def pace(self, blocks: int, seconds: float) -> None:
        ideal = int(blocks * _CALL_SECONDS / max(seconds, 1e-9))
        self.blocks_per_call = max(min(ideal, _FASTEST_GROWTH * self.blocks_per_call, INT32_MAX), 1)


@dataclasses.dataclass
class Group:
    course: Course
    first: int
    """The number of its first run in the cohort."""
    blocks: int = 0
    reports: list[Float[np.ndarray, "lanes numbers"]] = dataclasses.field(default_factory=list)
    """The totals of each finished window, followed by the evaluation if there is one."""
    kept: Arrays = dataclasses.field(default_factory=dict)
    """Once it has finished: `final/...`, and `carry/...` if whole runs are kept."""
    carry: Carry | None = None
    """Its state on the devices, while it trains."""
    watched: bool = False
    """Whether a callback waits for each report."""

    @property
    def name(self) -> str:
        return group_name(self.course.number, self.first)

    @property
    def runs(self) -> int:
        return min(self.course.lanes, self.course.cohort.runs - self.first)

    @property
    def finished(self) -> bool:
        return bool(self.kept)

    def train(self) -> Generator[int]:
        """Train to the end. After each call, when the group may be saved, yield the blocks that it took."""
        with self.course.programs.opened() as programs:
            yield from self._train(programs)

    def _train(self, programs: Steps) -> Iterator[int]:
        course = self.course
        lanes = course.cohort.lanes(self.first + np.arange(course.lanes))
        lanes = jax.device_put(lanes, course.programs.by_run)
        if self.carry is None:
            self.carry = programs.start(lanes, self._shared())
        while (made := len(self.reports)) < len(course.ends):
            opened, began = course.ends[made - 1] if made else 0, time.perf_counter()
            stints = self._next_stints(made)
            self.carry, totals = programs.advance(
                self.carry, lanes, self._shared(), stints, self.blocks == opened
            )
            blocks = int(stints[: len(totals)].sum())
            course.pace(blocks, time.perf_counter() - began)
            self.blocks += blocks
            for ended in totals[course.ends[made : made + len(totals)] <= self.blocks]:
                scores = (
                    [programs.finish(self.carry, lanes, self._shared()).score] if course.evaluates else []
                )
                self.reports.append(np.column_stack([ended, *scores]))
            yield blocks
        self.kept = to_arrays({"final": programs.finish(self.carry, lanes, self._shared())})
        yield 0

    def _next_stints(self, made: int) -> Stints:
        """Cut one call's blocks at the ends of report windows. If someone looks at each, it ends the call."""
        ends, goal = self.course.ends[made:], self.blocks + self.course.blocks_per_call
        windows = 1 if self.watched or self.course.evaluates else np.searchsorted(ends, goal) + 1
        return np.diff(np.minimum(ends[:windows], goal), prepend=self.blocks)

    def record(self) -> Arrays:
        """Return all that the results need."""
        return {"reports": np.stack(self.reports, axis=1), **self.kept} if self.reports else {}

    def recall(self, record: Arrays, keep_runs: bool) -> None:
        self.reports = list(np.moveaxis(record["reports"], 1, 0)) if "reports" in record else []
        wanted = ("final/", "carry/run/") if keep_runs else ("final/",)
        if len(self.reports) == len(self.course.ends) and "final/score" in record:
            self.kept = {name: x for name, x in record.items() if name.startswith(wanted)}

    def _shared(self) -> Shared:
        return self.course.shared._replace(clock=Clock.on_host(self.blocks * self.course.block))
