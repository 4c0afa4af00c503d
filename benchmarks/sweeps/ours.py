"""Sweeps of agents with their default settings."""

import tempfile
from collections.abc import Callable
from typing import Any

import jax

import rljax
from benchmarks.harness import Job, warm  # noqa: F401
from rljax.experiment import programs
from rljax.loop import run as loop


def _job(sweep: Callable[[int], Any], agent: Any, seeds: int, steps: int) -> Job:
    return Job(lambda: sweep(steps), seeds * steps, compile=lambda: sweep(agent.num_envs * agent.unroll))


def full(name: str, env: str, seeds: int, steps: int) -> Job:
    agent = getattr(rljax.agents, name)()

    def sweep(steps: int) -> None:
        rljax.sweep(agent, env, seeds=seeds, steps=steps, checkpoint=tempfile.mkdtemp(dir="."))

    return _job(sweep, agent, seeds, steps)


def bare(name: str, env: str, seeds: int, steps: int) -> Job:
    """The same training. Nothing reads the metrics, so XLA drops them."""

    def without_metrics(run: Any, window: Any, blocks: Any) -> Any:
        return jax.lax.fori_loop(0, blocks, lambda _, run: loop._one_block(run)[0], run), window

    agent, programs.advance = getattr(rljax.agents, name)(), without_metrics
    return _job(
        lambda steps: rljax.sweep(agent, env, seeds=seeds, steps=steps, progress=False, reports=1),
        agent,
        seeds,
        steps,
    )


def with_bonus(bonus: str | None, seeds: int = 16) -> Job:
    agent = rljax.agents.PPO(normalise_obs=True)
    if bonus:
        settings = {"bins": 16} if bonus == "CountBonus" else {}
        agent = rljax.agents.WithBonus(agent, getattr(rljax.agents, bonus)(**settings))
    return _job(
        lambda steps: rljax.sweep(agent, "SparseMountainCar", seeds=seeds, steps=steps), agent, seeds, 16_384
    )
