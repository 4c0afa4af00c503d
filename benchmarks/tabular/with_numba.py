"""Q-learning and Sarsa in numba, with a thread on each core."""

from typing import Any

import gymnasium
import numpy as np
from numba import njit, prange

from benchmarks.harness import Job
from benchmarks.tabular import ALPHA, EPSILON, GAMMA, job

njit(lambda: 0)()  # Starting LLVM is no part of compiling.


def train(agent: str, name: str, seeds: int, steps: int) -> Job:
    """Both tasks are deterministic, so a step is three look-ups."""
    env = gymnasium.make(name)
    table = np.array([[moves[0] for moves in row.values()] for row in env.unwrapped.P.values()], float)
    successors, rewards, ends = table[..., 1].astype(np.int32), table[..., 2].astype("f"), table[..., 3] > 0
    starts, limit = np.flatnonzero(env.unwrapped.initial_state_distrib), env.spec.max_episode_steps or steps
    sarsa = agent == "Sarsa"

    @njit
    def choose(row: Any) -> int:
        if np.random.random() < EPSILON:  # noqa: NPY002  # numba keeps one such generator for each thread.
            return np.random.randint(len(row))  # noqa: NPY002
        best, ties = 0, 1
        for action in range(1, len(row)):
            if row[action] > row[best]:
                best, ties = action, 1
            elif row[action] == row[best]:
                ties += 1
                best = action if np.random.randint(ties) == 0 else best  # noqa: NPY002
        return best

    @njit(parallel=True)
    def every_seed() -> float:
        earned, episodes = 0.0, 0
        for _seed in prange(seeds):
            q, age, state, action, total = np.zeros(rewards.shape, np.float32), 0, 0, -1, 0.0
            for _ in range(steps):
                if age == 0:
                    state, action, total = starts[np.random.randint(len(starts))], -1, 0.0  # noqa: NPY002
                action = choose(q[state]) if action < 0 else action
                reached, reward, terminated = (
                    successors[state, action],
                    rewards[state, action],
                    ends[state, action],
                )
                following = choose(q[reached]) if sarsa else -1
                later = 0.0 if terminated else q[reached, following] if sarsa else q[reached].max()
                q[state, action] += ALPHA * (reward + GAMMA * later - q[state, action])
                state, action, total, age = reached, following, total + reward, age + 1
                if terminated or age == limit:
                    earned += total
                    episodes += 1
                    age = 0
        return earned / episodes

    return job(every_seed, seeds * steps)
