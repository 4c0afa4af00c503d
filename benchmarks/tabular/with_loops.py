"""Q-learning and Sarsa as Python loops over Gymnasium."""

import random
from typing import Any

import gymnasium
import numpy as np

from benchmarks.harness import Job
from benchmarks.tabular import ALPHA, EPSILON, GAMMA, job


def lists(*work: Any) -> Job:
    """The quickest loop in plain Python."""

    def choose(row: list[float]) -> int:
        if random.random() < EPSILON:
            return random.randrange(len(row))
        best = max(row)
        return random.choice([action for action, value in enumerate(row) if value == best])

    return _loop(choose, np.ndarray.tolist, max, *work)


def arrays(*work: Any) -> Job:
    """The loop as it is usually written, with the table in NumPy."""
    rng = np.random.default_rng(0)

    def choose(row: np.ndarray) -> int:
        options = range(len(row)) if rng.random() < EPSILON else np.flatnonzero(row == row.max())
        return int(options[rng.integers(len(options))])

    return _loop(choose, np.asarray, np.ndarray.max, *work)


def _loop(choose: Any, as_table: Any, largest: Any, agent: str, name: str, steps: int) -> Job:
    """One seed is enough to give the rate."""

    def train() -> float:
        env, returns = gymnasium.make(name), []
        q = as_table(np.zeros((env.observation_space.n, env.action_space.n)))
        state, total, action = env.reset(seed=0)[0], 0.0, None
        for _ in range(steps):
            action = choose(q[state]) if action is None else action
            reached, reward, terminated, truncated, _ = env.step(action)
            following = choose(q[reached]) if agent == "Sarsa" else None
            later = 0 if terminated else largest(q[reached]) if following is None else q[reached][following]
            q[state][action] += ALPHA * (reward + GAMMA * later - q[state][action])
            state, total, action = reached, total + reward, following
            if terminated or truncated:
                returns.append(total)
                state, total, action = env.reset()[0], 0.0, None
        return np.mean(returns)

    return job(train, steps)
