"""Training one run on a simulator, and training it further."""

import time
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Int

from rljax import placement
from rljax.agents.protocol import Agent, State, block_size
from rljax.clock import Clock
from rljax.config import check_switch
from rljax.driving.training import Driver
from rljax.envs import Hosted
from rljax.experiment import labels, load, save
from rljax.experiment.checkpoints import Pace
from rljax.experiment.reports import progress_bar
from rljax.host.evaluation import check_untransformed
from rljax.keys import Seed, as_key
from rljax.loop import Run, budget
from rljax.loop.metrics import Measure
from rljax.loop.policy import check_single
from rljax.loop.run import Window, check_fits, outline, start, start_keys
from rljax.storage import folders
from rljax.storage.folders import CheckpointError, Location

_TICK_STEPS = 256


def train(
    key: Seed,
    agent: Agent,
    env: Any,
    steps: int | float,
    *,
    reports: int = budget.DEFAULT_REPORTS,
    state: State = None,
    measure: Measure | None = None,
    by_episode: int | None = None,
    checkpoint: Location | None = None,
    checkpoint_seconds: float | None = None,
    progress: bool = True,
) -> Run:
    """`rljax.train` on a simulator. For many seeds, call `rljax.host.sweep`.

    Args:
        key: A random key or an integer seed. It seeds the simulator too.
        agent: Any agent.
        env: Anything that `rljax.host.make` takes. A ready environment stays open unless the run fails.
        steps: As in `rljax.train`.
        reports: As in `rljax.train`.
        state: As in `rljax.train`.
        measure: As in `rljax.train`.
        by_episode: As in `rljax.train`.
        checkpoint: A folder to save the run to. The same call again goes on from there, with new episodes.
        checkpoint_seconds: The least time between saves, which are made at reports and at the end.
            By default a minute, or more if saving is slow.
        progress: Whether to draw a progress bar on standard error.
    """
    check_untransformed("train")
    key, windows = as_key(key), budget.windows(steps, block_size(agent), reports)
    by_episode, progress = budget.episodes(by_episode), check_switch("progress", progress)
    pace, hosted = Pace.of(checkpoint, checkpoint_seconds), Hosted.of(env)
    hosted.check_takes(agent.num_envs)
    shapes = outline(agent, hosted.bare(), measure, by_episode)
    check_fits(shapes, placement.memory_budget(), agent, hosted.bare())
    if checkpoint is not None:
        with folders.claim(folders.locate(checkpoint), "run"):  # So that a bad folder fails before training.
            is_saved = (folders.locate(checkpoint) / folders.INDEX).exists()
        if is_saved:
            run = load(checkpoint, agent=agent, env=hosted, measure=measure)
            _check_same_run(run, shapes, key, checkpoint)
            return _drive(run, _remaining(windows, run), progress, checkpoint, pace)
    run = start(key, agent, hosted.bare(), state, measure, by_episode).replace(env=hosted)
    return _drive(run, windows, progress, checkpoint, pace)


def resume(
    run: Run,
    steps: int | float,
    *,
    env: Any = None,
    reports: int = budget.DEFAULT_REPORTS,
    progress: bool = True,
) -> Run:
    """Train for `steps` more, on `env` or else the run's own simulator. `run` itself stays usable.

    The agent and the clock go on, but a simulator's state is not kept, so every copy begins a new episode.
    """
    check_untransformed("resume")
    if not isinstance(run, Run) or not isinstance(run.env, Hosted):
        raise TypeError("rljax.host.resume takes a run that trained on a simulator. Try rljax.resume.")
    check_single(run.clock)
    windows = budget.windows(steps, block_size(run.agent), reports)
    hosted = Hosted.of(run.env if env is None else env)
    hosted.check_takes(run.agent.num_envs)
    if hosted.spec != run.env.spec:
        raise ValueError(f"The run trained on {run.env.spec}, but env has {hosted.spec}.")
    own = jax.device_put(run.replace(env=hosted, metrics={}, report_clocks=None), may_alias=False)
    return _drive(own, windows, check_switch("progress", progress), None, Pace(None))


def _drive(
    run: Run, windows: Int[np.ndarray, " reports"], progress: bool, checkpoint: Location | None, pace: Pace
) -> Run:
    """Train `run` in place, and add to the reports that it has."""
    if not len(windows):
        return run
    block, env = block_size(run.agent), Hosted.of(run.env)
    reports = [jax.device_get(run.metrics)] if run.metrics else []
    ends = [
        *(run.report_steps if run.metrics else ()),
        *run.steps + block * np.cumsum(windows, dtype=np.int64),
    ]
    run = run.replace(agent=jax.device_put(run.agent), metrics={}, report_clocks=None)

    def as_it_stands() -> Run:
        metrics = jax.tree.map(lambda *parts: jnp.asarray(np.concatenate(parts)), *reports)
        clocks = jax.device_put(Clock.on_host(np.array(ends[: len(metrics["episodes"])])))
        return driver.look()[0].replace(faults=driver.faults(), metrics=metrics, report_clocks=clocks)

    bar = progress_bar(labels.agent_name(run.agent), run.steps, ends[-1], progress)
    with env.opened(run.agent.num_envs) as simulator, bar as tick:
        driver = Driver(run, Window.blank(run.replace(env=env.bare())), simulator)
        stride, last_save = max(_TICK_STEPS // block, 1), time.monotonic()
        for number, blocks in enumerate(windows.tolist(), 1):
            driver.open_window()
            for done in range(0, blocks, stride):
                driver.advance(some := min(stride, blocks - done))
                tick(some * block)
            latest, (totals, _) = driver.look()
            with np.errstate(invalid="ignore", divide="ignore"):
                reports.append(totals.replace(vector=np.array(totals.vector)[None]).report())
            if set(latest.faults.names()) - {"non_finite"}:  # Misuse, which is raised below.
                break
            if checkpoint is not None and (number == len(windows) or pace.is_due(last_save)):
                with pace.saving():
                    save(checkpoint, as_it_stands())
                last_save = time.monotonic()
    run = as_it_stands()
    run.faults.report(run)
    return run


def _remaining(windows: Int[np.ndarray, " reports"], run: Run) -> Int[np.ndarray, " later"]:
    ends, reached = np.cumsum(windows, dtype=np.int64), run.steps // block_size(run.agent)
    if reached > ends[-1]:
        raise CheckpointError(
            f"The checkpoint has reached {run.steps:,} steps. Pass at least that many, or use rljax.load."
        )
    return np.diff([reached, *ends[ends > reached]])


def _check_same_run(run: Run, shapes: Run, key: Any, folder: Location) -> None:
    episodes = [x.diary and x.diary.finished.vector.shape for x in (run, shapes)]
    differing = {"key": run.key != start_keys(key)[-1], "by_episode": episodes[0] != episodes[1]}
    differing["measure"] = run.measure is not shapes.measure
    if names := [name for name, differs in differing.items() if differs]:
        raise CheckpointError(f"{folder} holds a run with another {names[0]}. Choose another folder.")
