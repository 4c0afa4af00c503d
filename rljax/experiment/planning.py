"""Deciding how wide each cohort's groups are, and how many are alive at once, before any is allocated."""

import dataclasses
import warnings
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import jax
import numpy as np

from rljax import placement
from rljax.agents.protocol import block_size, for_acting
from rljax.envs import Hosted
from rljax.experiment import timetable
from rljax.experiment.checkpoints import Past
from rljax.experiment.cohorts import Cohort
from rljax.experiment.groups import EVALUATION, Course
from rljax.experiment.hosted import HostedPrograms
from rljax.experiment.machine import Machine
from rljax.experiment.programs import Programs, Recording
from rljax.experiment.timetable import Timetable
from rljax.loop.run import check_fits, outline
from rljax.loop.sizing import too_large
from rljax.storage.folders import CheckpointError

_PROGRAMS_AT_ONCE = 12  # Each kernel holds memory maps, and a process may have only so many.
_RESULT_COPIES = 3  # By group, by setting and stacked.
_WORKING_SIZES = ("num_envs", "unroll", "batch_size")


class Planner:
    def __init__(self, machine: Machine, recording: Recording, times: Timetable, keep_runs: bool) -> None:
        self.machine, self._recording, self._times, self._keep_runs = machine, recording, times, keep_runs
        self._programs: dict[Any, Programs | HostedPrograms] = {}

    def courses(self, cohorts: Sequence[Cohort], pasts: Sequence[Past]) -> list[Course]:
        """Plan from shapes alone, and refuse what cannot fit."""
        ends = [self._ends(cohort, past) for cohort, past in zip(cohorts, pasts, strict=True)]
        runs = [outline(*cohort.shared[:2], *self._recording[:2]) for cohort in cohorts]
        for cohort, run in zip(cohorts, runs, strict=True):
            check_fits(run, self.machine.device_bytes, cohort.shared.agent, cohort.shared.env)
        kept = [
            (run if self._keep_runs else (), jax.eval_shape(for_acting, run.agent, run.state), run.diary)
            for run in runs
        ]
        self._set_aside(sum(x.runs * placement.bytes_in(part) for x, part in zip(cohorts, kept, strict=True)))

        courses = []
        for number, (cohort, run, past) in enumerate(zip(cohorts, runs, pasts, strict=True)):
            programs = self._traced(
                cohort, past.lanes or self._lanes(cohort, placement.bytes_in(run.own_part()))
            )
            evaluates, layout = self._times.eval_every is not None, programs.carry.window.totals.layout
            if evaluates and EVALUATION in (name for name, _, _ in layout):
                raise ValueError(f"Two metrics are named {EVALUATION!r}. Rename yours.")
            courses.append(Course(number, cohort, block_size(run.agent), programs, ends[number], evaluates))
        self._set_aside(
            sum(4 * x.cohort.runs * len(x.ends) * x.programs.carry.window.lost.shape[1] for x in courses)
        )
        return courses

    def rounds(self, courses: Sequence[Course]) -> Iterator[list[Course]]:
        """Take the courses a few programs at a time."""
        numbers = {programs: i for i, programs in enumerate(dict.fromkeys(x.programs for x in courses))}
        turns = [numbers[course.programs] // _PROGRAMS_AT_ONCE for course in courses]
        for turn in sorted(set(turns)):
            yield [course for course, own in zip(courses, turns, strict=True) if own == turn]

    def compiled(self, courses: Sequence[Course], pasts: Sequence[Past]) -> list[Course]:
        """Compile, which shows the work space that a group needs, and narrow any that is too large."""
        with ThreadPoolExecutor(placement.cores()) as pool:
            try:
                for course in courses:
                    course.programs.compile(pool)
                return list(map(partial(self._narrowed, pool), courses, pasts))
            finally:
                pool.shutdown(cancel_futures=True)

    def release(self, courses: Sequence[Course]) -> None:
        """Let go of these courses' compiled code, and of JAX's own hold on it."""
        for course in courses:
            course.programs.release()
        jax.clear_caches()

    def _narrowed(self, pool: ThreadPoolExecutor, course: Course, past: Past) -> Course:
        budget = self.machine.device_bytes
        while True:
            needed, width = course.programs.bytes_needed(), course.lanes // len(course.programs.devices)
            lanes = past.lanes or self._lanes(course.cohort, needed / width)
            if lanes >= course.lanes:
                break
            course = dataclasses.replace(course, programs=self._traced(course.cohort, lanes))
            course.programs.compile(pool)
        if needed > budget and width > 1:
            raise too_large(
                f"The checkpoint's group of {width} runs", needed, budget, "Go on where there is more."
            )
        if needed > budget:
            sizes = [name for name in _WORKING_SIZES if getattr(course.cohort.shared.agent, name, 1) > 1]
            raise too_large(
                "With its work space, one run",
                needed,
                budget,
                f"Lower {' or '.join([*sizes, 'eval_episodes'])}.",
            )
        return course

    def _ends(self, cohort: Cohort, past: Past) -> np.ndarray:
        block = block_size(cohort.shared.agent)
        ends = self._times.ends(block)
        if ends[-1] < past.reached:
            raise CheckpointError(
                f"The checkpoint has reached {past.reached * block:,} steps, but the budget is "
                f"{self._times.steps:,}. Pass at least that many steps, or open it with rljax.load."
            )
        continued = timetable.continued(ends, past.ends, past.reached)
        if len(continued) < len(ends) and ends[-1] == past.reached:
            message = f"The checkpoint keeps the {len(continued)} reports that it has made."
            warnings.warn(message, RuntimeWarning, stacklevel=2)
        return continued

    def _lanes(self, cohort: Cohort, run_bytes: float) -> int:
        agent, env, _ = cohort.shared
        lanes = self.machine.lanes_for(cohort.runs, run_bytes, getattr(agent, "runs_per_group", None))
        if not isinstance(env, Hosted):
            return lanes
        # A vector environment is one run's, and a lane of padding would step simulators for nothing.
        return 1 if env.copies else max(n for n in range(1, lanes + 1) if cohort.runs % n == 0)

    def _traced(self, cohort: Cohort, lanes: int) -> Programs | HostedPrograms:
        if (key := (cohort.structure(), lanes)) not in self._programs:
            devices = self.machine.devices_for(lanes)
            kind = HostedPrograms if isinstance(cohort.shared.env, Hosted) else Programs
            self._programs[key] = kind(
                cohort.lanes(np.arange(lanes)), cohort.shared, self._recording, devices
            )
        return self._programs[key]

    def _set_aside(self, results: int) -> None:
        if (size := _RESULT_COPIES * results) > self.machine.host_bytes:
            advice = "Lower seeds or reports" + (
                ", or use a checkpoint in place of keep='run'." if self._keep_runs else "."
            )
            raise too_large("Keeping the results", size, self.machine.host_bytes, advice)
        self.machine = self.machine.beside(results)
