"""rljax's tabular and linear agents."""

from dataclasses import replace
from typing import Any

import jax
import numpy as np

import rljax
import rljax.experiment
from benchmarks.harness import Job, warm  # noqa: F401
from benchmarks.tabular import job


def _mean_return(metrics: Any) -> float:
    metrics = jax.device_get(metrics)
    return np.nansum(metrics["episode_return"] * metrics["episodes"]) / np.sum(metrics["episodes"])


def sweep(name: str, settings: dict[str, Any], env: str, seeds: int, steps: int) -> Job:
    agent, env = getattr(rljax.agents, name)(**settings), rljax.envs.make(env)

    def mean_return() -> float:
        return _mean_return(rljax.sweep(agent, env, seeds=seeds, steps=steps).metrics)

    return job(mean_return, seeds * steps)


def train(name: str, settings: dict[str, Any], env: Any, seeds: int, steps: int) -> Job:
    """A plain call for one seed, and for more the caller's own `jit` and `vmap` of it."""
    agent, env = getattr(rljax.agents, name)(**settings), rljax.envs.make(env)

    def metrics(seed: Any, env: Any) -> Any:
        return rljax.train(seed, agent, env, steps).metrics

    program, keys = (metrics, 0) if seeds == 1 else (jax.jit(jax.vmap(metrics, (0, None))), np.arange(seeds))
    return job(lambda: _mean_return(program(keys, env)), seeds * steps)


def on_a_table_of(states: int) -> Job:
    """The task has no table of its own, and its steps land all over the agent's."""

    class Scattered(rljax.envs.Task):
        observation_space, action_space = rljax.spaces.Discrete(states), rljax.spaces.Discrete(4)

        def start(self, key: Any) -> Any:
            return jax.random.randint(key, (), 0, states)

        def advance(self, key: Any, state: Any, action: Any) -> Any:
            return (state * 1009 + action * 7919 + 1) % states, state % 3, False

    return replace(train("QLearning", {}, Scattered(time_limit=100), 16, 30_000), facts=None)


def on_tiles(tiles: int) -> Job:
    settings = {"features": rljax.linear.Tiles(tiles=tiles), "lam": 0.9}
    return replace(train("LinearSarsa", settings, "MountainCar-v0", 1, 30_000), facts=None)
