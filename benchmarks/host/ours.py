"""The workloads in rljax. Opening and closing the simulators is part of the work."""

from typing import Any

import jax
import numpy as np

import rljax
from benchmarks.harness import Job
from benchmarks.host import Workload
from rljax import agents, host

GAME = "ALE/Breakout-v5"


def _training(agent: Any, env: Any, steps: int) -> Job:
    def run(steps: int = steps) -> Any:
        return jax.block_until_ready(host.train(0, agent, env, steps, reports=1))

    return Job(run, steps, compile=lambda: run(min(2 * agent.num_envs * agent.unroll, steps)))


def train(work: Workload) -> Job:
    shared = {"num_envs": work.num_envs, "learning_rate": work.learning_rate}
    if work.agent == "PPO":
        minibatches = work.num_envs * work.unroll // work.batch_size
        agent = agents.PPO(**shared, unroll=work.unroll, epochs=work.epochs, minibatches=minibatches)
    else:
        names = "batch_size", "train_every", "buffer_size", "learning_starts", "target_every"
        epsilon = rljax.schedules.Linear(1, 0.05, work.steps // 10)
        own = {name: getattr(work, name) for name in names}
        agent = agents.DQN(**shared, **own, network=rljax.networks.MLP(), epsilon=epsilon)
    return _training(agent, work.env, work.steps)


def emulator(copies: int, steps: int) -> Job:
    from ale_py.vector_env import AtariVectorEnv

    from rljax.simulators.atari import PROTOCOL

    def run() -> None:
        games = AtariVectorEnv("breakout", copies, repeat_action_probability=0.25, noop_max=0, **PROTOCOL)
        games.reset(seed=0)
        for actions in np.random.default_rng(0).integers(4, size=(steps // copies, copies)):
            games.step(actions)
        games.close()

    return Job(run, steps, compile=lambda: None)


def atari_without_learning(copies: int, steps: int) -> Job:
    agent = agents.DQN(
        network=rljax.networks.MLP(()), num_envs=copies, buffer_size=steps, learning_starts=10**6
    )
    return _training(agent, host.make(GAME), steps)


def atari(name: str, steps: int, changes: dict[str, Any]) -> Job:
    """The changes shorten the run, and keep the arithmetic of each step."""
    return _training(agents.preset(name, "atari", **changes), host.make(GAME), steps)
