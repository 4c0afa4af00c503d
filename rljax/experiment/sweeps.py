"""Many agents, settings and seeds in one call."""

import contextlib
import hashlib
import json
import warnings
from collections.abc import Callable, Sequence
from typing import Any, Literal

import jax
import numpy as np
from jaxtyping import UInt32

from rljax.config import check_count, check_name, check_switch
from rljax.experiment import checkpoints, cohorts, grids, hosts, labels, saving, trials
from rljax.experiment.checkpoints import Checkpoint, Identity, Pace, Past
from rljax.experiment.grids import Grid
from rljax.experiment.groups import Course, Group
from rljax.experiment.labels import Setting
from rljax.experiment.machine import Machine
from rljax.experiment.planning import Planner
from rljax.experiment.programs import Recording, Score
from rljax.experiment.reports import Report, Reporter, progress_bar
from rljax.experiment.results import Results
from rljax.experiment.running import Runner
from rljax.experiment.timetable import Timetable
from rljax.faults import DivergenceWarning
from rljax.keys import MAX_SEED
from rljax.loop import budget
from rljax.loop.metrics import Measure
from rljax.storage import folders
from rljax.storage.folders import Location

MAX_RUNS = 10**8


def sweep(
    agent: Any,
    env: Any,
    *,
    seeds: int | Sequence[int],
    steps: int | float,
    grid: Grid | None = None,
    reports: int | None = None,
    eval_episodes: int = 32,
    eval_every: int | float | None = None,
    measure: Measure | None = None,
    by_episode: int | None = None,
    score: Score | None = None,
    keep: Literal["policy", "run"] = "policy",
    checkpoint: Location | None = None,
    checkpoint_seconds: float | None = None,
    callback: Callable[[Report], object] | None = None,
    progress: bool = True,
    devices: Sequence[Any] | None = None,
    memory: float | None = None,
) -> Results:
    """Train one run for each setting and seed, on every core or device, and score its final policy.

    Args:
        agent: An agent, or a list of them, or a dict of them by name.
        env: Anything that `rljax.envs.make` takes, simulators outside JAX included, or a list or a dict.
        seeds: How many seeds, counted from 0, or a list of them. Seed s is the run `train(s, ...)`.
        steps: Each run's budget, as in `train`.
        grid: Values to try in every combination, such as `{"gamma": [0.9, 0.99], "env.length": [0.5, 1]}`,
            or a list of dicts with one setting each. A dotted name reaches inside: `"epsilon.steps"`.
        reports: As in `train`: 50 unless given.
        eval_episodes: Greedy episodes whose mean return is a run's score.
        eval_every: Report every so many steps instead, and add the score then as the metric `eval_return`.
        measure: As in `train`.
        by_episode: As in `train`.
        score: `score(key, run)` gives a run's score instead.
        keep: "run" keeps whole runs in memory, replay included, for `results.run`.
        checkpoint: A folder. The same call again goes on where it stopped, and more `steps` extend it.
        checkpoint_seconds: How often a group of runs is saved, as well as at its end and on Ctrl-C.
            By default every minute, or less often if saving is slow.
        callback: Called on this thread with a `Report`, for each setting and report in order.
        progress: Whether to draw a progress bar on standard error.
        devices: The local devices to shard the runs over; by default all.
        memory: The most bytes that the runs may take on each device; by default 70% of what it has.

    It blocks until done. A run with a fault is flagged in `results.faults` and scores NaN; the others are
    untouched. Under `jax.distributed`, every process makes the same call and gets all the results.
    """
    candidates, times = grids.expand(agent, env, grid), Timetable.of(steps, reports, eval_every)
    seed_numbers = _seed_numbers(seeds, MAX_RUNS // len(candidates))
    eval_episodes, progress = check_count("eval_episodes", eval_episodes), check_switch("progress", progress)
    recording = Recording(measure, budget.episodes(by_episode), eval_episodes, score)
    keep_runs = check_name("keep", keep, ("policy", "run")) == "run"
    for name, function in {"measure": measure, "score": score, "callback": callback}.items():
        if function is not None and not callable(function):
            raise TypeError(f"{name} must be a function, but got {function!r}.")
    pace = Pace.of(checkpoint, checkpoint_seconds)

    with contextlib.ExitStack() as stack:
        store = None
        if checkpoint is not None or jax.process_count() > 1:
            fixed = {"seeds": tuple(seed_numbers.tolist()), "eval_every": times.eval_every}
            identity = Identity.of(candidates, **fixed, **recording._asdict())
            _check_same_call([identity.contents, times, keep_runs, checkpoint is None])
        if checkpoint is not None:
            store = stack.enter_context(checkpoints.opened(folders.locate(checkpoint), identity, pace))
        planner = Planner(Machine.find(devices, memory), recording, times, keep_runs)
        formed = cohorts.form(candidates, seed_numbers)
        pasts = [store.past(number) if store else Past() for number in range(len(formed))]
        settings = labels.distinguishing([candidate.setting for candidate in candidates])
        with hosts.together():
            courses = planner.courses(formed, pasts)
            groups = _train(planner, courses, pasts, store, keep_runs, callback, settings, progress)
        records = hosts.pooled({group.name: group.record() for group in groups})
        results = Results(trials.assemble(candidates, courses, records, recording, store))
        if store:
            with hosts.together():
                if jax.process_index() == 0:
                    saving.write_results(store.folder / checkpoints.RESULTS, results)
    _warn_of_faults(results)
    return results


def _train(
    planner: Planner,
    courses: list[Course],
    pasts: Sequence[Past],
    store: Checkpoint | None,
    keep_runs: bool,
    callback: Callable[[Report], object] | None,
    settings: Sequence[Setting],
    progress: bool,
) -> list[Group]:
    """Train this process's groups. A course whose groups had to be narrowed is replaced in `courses`."""
    shares = [_own_groups(course) for course in courses]
    for group in (group for share in shares for group in share) if store else ():
        store.recall(group, keep_runs)  # type: ignore[union-attr]
    work = [(group, float(group.runs * group.course.block)) for share in shares for group in share]
    done = sum(size * group.blocks for group, size in work)
    total = sum(size * int(group.course.ends[-1]) for group, size in work)
    names = ", ".join(dict.fromkeys(labels.agent_name(course.cohort.shared.agent) for course in courses))
    unfinished = [
        x for x in courses if not (pasts[x.number].lanes and all(g.finished for g in shares[x.number]))
    ]

    with progress_bar(names, done, total, progress and jax.process_index() == 0) as tick:
        rounds = list(planner.rounds(unfinished))
        for planned in rounds:
            for course in planner.compiled(planned, [pasts[course.number] for course in planned]):
                if course is not courses[course.number]:
                    courses[course.number], shares[course.number] = course, _own_groups(course)
            groups = [group for course in planned for group in shares[course.number]]
            reporter = Reporter(callback, groups, settings) if callback else None
            Runner(planner.machine, store, keep_runs, tick).run(groups, reporter)
            if len(rounds) > 1:
                planner.release([courses[course.number] for course in planned])
    return [group for share in shares for group in share]


def _own_groups(course: Course) -> list[Group]:
    first = (jax.process_index() + course.number) % jax.process_count()
    return course.make_groups()[first :: jax.process_count()]


def _check_same_call(call: Any) -> None:
    if len(set(hosts.gather(hashlib.sha256(json.dumps(call).encode()).digest()))) > 1:
        raise ValueError("The processes called sweep with different arguments. All must make the same call.")


def _seed_numbers(seeds: Any, most: int) -> UInt32[np.ndarray, " seeds"]:
    if np.ndim(seeds) == 0:
        return np.arange(check_count("seeds", seeds, high=most), dtype=np.uint32)
    numbers = [check_count("each seed", seed, 0, MAX_SEED) for seed in seeds]
    if not numbers or len(set(numbers)) < len(numbers):
        raise ValueError(f"seeds must be a count or a list of distinct numbers, but got {numbers}.")
    return np.array(numbers, np.uint32)


def _warn_of_faults(results: Results) -> None:
    if faults := results.faults:
        runs = "seeds" if len(results.settings) == 1 else "runs"
        failed = f"{np.sum(faults.any())} of {results.scores.size} {runs}"
        message = f"{failed} have no score: {', '.join(faults.names())}."
        warnings.warn(
            message, DivergenceWarning if np.any(faults.non_finite) else RuntimeWarning, stacklevel=3
        )
