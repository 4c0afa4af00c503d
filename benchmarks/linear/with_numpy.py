"""LSPI on the pendulum in NumPy."""

from typing import Any

import numpy as np

from benchmarks.harness import Job
from benchmarks.linear import ACTIONS, GAMMA, ITERATIONS

CENTRES = np.stack(np.meshgrid([-np.pi / 4, 0, np.pi / 4], [-1, 0, 1], indexing="ij")).reshape(2, -1, 1)


def numpy_features(obs: np.ndarray) -> np.ndarray:
    """Return [10, n]: with the samples last, every operation runs along a long contiguous axis."""
    angle, speed = np.ascontiguousarray(obs.T)
    centres, features = CENTRES.astype(obs.dtype), np.ones((10, len(obs)), obs.dtype)
    np.exp(-0.5 * ((angle - centres[0]) ** 2 + (speed - centres[1]) ** 2), out=features[1:])
    return features


def numpy_lspi(obs: Any, action: Any, reward: Any, next_obs: Any, terminated: Any) -> tuple[np.ndarray, int]:
    """LSPI with no loop over samples. What no policy changes is computed once."""
    each = np.arange(ACTIONS)[:, None]
    here, there = numpy_features(obs), numpy_features(next_obs) * ~terminated
    pairs = ((action == each)[:, None] * here).reshape(-1, len(obs))
    own, target = pairs @ pairs.T, pairs @ reward
    chances = np.full((ACTIONS, len(obs)), 1 / ACTIONS, obs.dtype)
    for iteration in range(1, ITERATIONS + 1):  # noqa: B007
        onward = pairs @ (chances[:, None] * there).reshape(-1, len(obs)).T
        weights = np.linalg.solve(own - GAMMA * onward, target).reshape(ACTIONS, -1)
        q = weights @ there
        best = (q == q.max(0)).astype(obs.dtype)
        chances, before = best / best.sum(0), chances
        if np.array_equal(chances, before):
            break
    return weights, iteration


def one_by_one(logs: list[np.ndarray]) -> tuple[np.ndarray, ...]:
    return tuple(map(np.array, zip(*map(numpy_lspi, *logs), strict=True)))


def lspi() -> Job:
    """Solve the logs that rljax's contender saved."""
    logs = list(np.load("logs.npz").values())
    return Job(lambda: one_by_one(logs), len(logs[0]), lambda found: {"Iterations": found[1].mean()})
