"""A model and its exact values, as rljax's contender leaves them for the peers."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse

from benchmarks.harness import Job


def save(mdp: Any) -> None:
    """The peers have no termination, so an end leads to one more state, worth 0."""
    state, action, next_state, probability, _, terminated = mdp.to_rows()
    rewards, end = mdp.rewards, mdp.num_states
    if terminated.any():
        rewards = np.vstack([rewards, np.where(np.arange(mdp.num_actions), -np.inf, 0)])
        state, action, probability = np.r_[state, end], np.r_[action, 0], np.r_[probability, 1]
        next_state = np.r_[np.where(terminated, end, next_state), end]
    pair = state * mdp.num_actions + action
    np.savez("model.npz", pair=pair, next_state=next_state, probability=probability, rewards=rewards)


def load() -> tuple[Any, np.ndarray]:
    rows = np.load("model.npz")
    rewards = rows["rewards"]
    place = rows["pair"].astype(np.int32), rows["next_state"].astype(np.int32)
    return sparse.csr_matrix((rows["probability"], place), shape=(rewards.size, len(rewards))), rewards


def error(values: Any) -> dict[str, float]:
    exact = np.load("exact.npy")
    return {"Error": abs(np.reshape(values, (*exact.shape[:-1], -1))[..., : exact.shape[-1]] - exact).max()}


def checked(solve: Callable[[], Any]) -> Job:
    return Job(solve, facts=error)
