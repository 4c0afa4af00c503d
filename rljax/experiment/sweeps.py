"""Many seeds in one call."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from typing import Any

import jax
import numpy as np
from jaxtyping import UInt32

from rljax import envs, placement
from rljax.agents.protocol import Agent, block_size
from rljax.clock import Clock
from rljax.config import check_count, check_switch, is_traced
from rljax.experiment.programs import Programs, Recording, Score, Shared, outline
from rljax.experiment.results import Results
from rljax.faults import DivergenceWarning
from rljax.keys import MAX_SEED
from rljax.loop import Policy, budget
from rljax.loop.metrics import Measure


def sweep(
    agent: Agent,
    env: Any,
    *,
    seeds: int | Sequence[int],
    steps: int | float,
    reports: int = budget.DEFAULT_REPORTS,
    eval_episodes: int = 32,
    measure: Measure | None = None,
    by_episode: int | None = None,
    score: Score | None = None,
    progress: bool = True,
) -> Results:
    """Train one run for each seed, on every core, and score its final policy. Blocks until done.

    Args:
        agent: Any agent.
        env: Anything that `rljax.envs.make` takes.
        seeds: How many seeds, counted from 0, or a list of them. Seed s is the run `train(s, ...)`.
        steps: Each seed's budget, as in `train`.
        reports: As in `train`.
        eval_episodes: Greedy episodes whose mean return is a seed's score.
        measure: As in `train`.
        by_episode: As in `train`.
        score: `score(key, run)` gives a seed's score instead.
        progress: Whether to draw a progress bar on standard error.

    A seed with a fault is flagged in `results.faults` and scores NaN; the others are untouched.
    """
    block, env, seed_numbers = block_size(agent), envs.make(env), _seed_numbers(seeds)
    windows = budget.windows(steps, block, reports)
    eval_episodes, progress = check_count("eval_episodes", eval_episodes), check_switch("progress", progress)
    if is_traced((agent, env)):
        raise TypeError("sweep runs on the host. Under jax.jit or jax.vmap, call rljax.train.")
    report_steps = np.cumsum(windows, dtype=np.int64) * block
    total = int(report_steps[-1])
    shared = jax.device_put(Shared(agent, env, Clock.at(0)))
    recording = Recording(measure, budget.episodes(by_episode))
    room = placement.room_for(outline(shared, recording))
    groups, threads = placement.into_groups(seed_numbers, room, getattr(agent, "runs_per_group", None))

    with ThreadPoolExecutor(placement.workers()) as compilers:
        programs = Programs(compilers, groups.shape[1], shared, recording, eval_episodes, score)
        with _progress_bar(type(agent).__name__, total * len(groups), progress) as tick:
            by_group = placement.run_groups(partial(programs.run, windows.tolist(), tick), groups, threads)

    totals, final = jax.tree.map(lambda *xs: np.concatenate(xs)[None, : len(seed_numbers)], *by_group)
    faults = final.faults.replace(non_finite=final.faults.non_finite | ~np.isfinite(final.score))
    with np.errstate(invalid="ignore"):
        curves = {name: curve.astype(np.float32) for name, curve in totals.report().items()}
        by_episodes = final.episodes.report() if final.episodes else {}
    results = Results(
        seeds=seed_numbers.astype(np.int64),
        scores=np.where(faults.any(), np.nan, final.score),
        metrics=curves,
        report_steps=report_steps,
        by_episode=by_episodes,
        faults=faults,
        cut_short=final.cut_short,
        policies=Policy(agent, final.acting_state, Clock.at(total), env.spec),
    )
    if faults:
        failed = f"{faults.any().sum()} of {len(seed_numbers)} seeds"
        message = f"{failed} have no score: {', '.join(faults.names())}."
        warnings.warn(message, DivergenceWarning if faults.non_finite.any() else RuntimeWarning, stacklevel=2)
    return results


def _seed_numbers(seeds: Any) -> UInt32[np.ndarray, " seeds"]:
    if np.ndim(seeds) == 0:
        return np.arange(check_count("seeds", seeds), dtype=np.uint32)
    numbers = [check_count("each seed", seed, 0, MAX_SEED) for seed in seeds]
    if not numbers or len(set(numbers)) < len(numbers):
        raise ValueError(f"seeds must be a count or a list of distinct numbers, but got {numbers}.")
    return np.array(numbers, np.uint32)


@contextmanager
def _progress_bar(label: str, total: int, shown: bool) -> Iterator[Callable[[int], None]]:
    if not shown:
        yield lambda steps: None
        return
    from rich.console import Console
    from rich.progress import Progress, TimeElapsedColumn

    columns = *Progress.get_default_columns(), TimeElapsedColumn()
    with Progress(*columns, console=Console(stderr=True), refresh_per_second=4, redirect_stdout=False) as bar:
        task = bar.add_task(label, total=total)
        yield lambda steps: bar.advance(task, steps)
