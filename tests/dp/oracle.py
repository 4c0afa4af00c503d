"""An independent planner in exact rational arithmetic, and random models to try it on."""

from fractions import Fraction
from typing import NamedTuple

import numpy as np

from rljax.dp import MDP

NEARLY_ONE = 1 - Fraction(1, 10**80)
UNBOUNDED = 1e50
KINDS = ("mixing", "periodic", "multichain", "tied", "masked", "badly scaled", "free loops", "cancelling")


class Arrays(NamedTuple):
    transitions: np.ndarray
    rewards: np.ndarray
    terminated: np.ndarray
    allowed: np.ndarray
    gamma: float

    def model(self, form="dense", *, ends=True):
        keywords = {"allowed": self.allowed, "terminated": self.terminated if ends else None}
        if form == "dense":
            return MDP.from_dense(self.transitions, self.rewards, self.gamma, **keywords)
        if form == "sparse":
            successors = np.broadcast_to(np.arange(len(self.rewards)), self.rewards.shape)
            return MDP.from_sparse(successors, self.transitions, self.rewards, self.gamma, **keywords)
        at = np.nonzero(self.transitions)
        keywords["terminated"] = self.terminated[at] if ends else None
        return MDP.from_rows(*at, self.transitions[at], self.rewards[at], gamma=self.gamma, **keywords)


def random_arrays(rng, kind, gamma, dtype=np.float64, *, ends=True, states=7, actions=3):
    shape = states, actions, states
    support = rng.random(shape) < rng.choice([0.05, 0.2, 0.6])
    support[np.arange(states)[:, None], np.arange(actions), rng.integers(states, size=shape[:2])] = True
    if kind in ("periodic", "multichain"):
        group = np.arange(states) % rng.choice([2, 3, states])
        target = (group + 1) % (group.max() + 1) if kind == "periodic" else group
        support = np.broadcast_to(target[:, None, None] == group, shape)
    chances = support * rng.exponential(size=shape) ** (6 if kind == "badly scaled" else 1)
    rewards = rng.normal(size=shape) - (gamma == 1)
    terminated = (rng.random(shape) < rng.choice([0.05, 0.3])) & ends
    allowed = np.ones(shape[:2], bool)
    if kind == "tied":
        chances, rewards = support * 1.0, np.round(rewards)
        chances[:, 1], rewards[:, 1], terminated[:, 1] = chances[:, 0], rewards[:, 0], terminated[:, 0]
    if kind == "masked":
        allowed = (rng.random(shape[:2]) < 0.4) | (
            np.arange(actions) == rng.integers(actions, size=(states, 1))
        )
    if kind == "badly scaled":
        rewards *= 10.0 ** rng.integers(-12, 12) * 10.0 ** rng.integers(-4, 4, (states, actions, 1))
    if kind == "free loops":
        rewards = np.where(terminated, rewards + 1, -abs(rewards) * (rng.random((states, actions, 1)) < 0.3))
    chances = chances / chances.sum(-1, keepdims=True)
    if kind == "cancelling":
        swings = 1e4 * rng.normal(size=shape)
        rewards += swings - (chances * swings).sum(-1, keepdims=True)
    return Arrays(chances.astype(dtype), rewards.astype(dtype), terminated, allowed, gamma)


def _exact(array):
    return np.vectorize(Fraction, otypes=[object])(np.asarray(array, float))


def _reduced(arrays):
    """Return the discounted chances of going on, and the expected rewards."""
    chances = _exact(arrays.transitions)
    chances /= chances.sum(-1, keepdims=True)
    gamma = NEARLY_ONE if arrays.gamma == 1 else Fraction(arrays.gamma)
    return gamma * np.where(arrays.terminated, 0, chances), (chances * _exact(arrays.rewards)).sum(-1)


def _solve(going, rewards):
    system = np.column_stack([np.eye(len(rewards), dtype=int) - going, rewards])
    for pivot in range(len(rewards)):
        system[pivot] = system[pivot] / system[pivot, pivot]
        for row in range(len(rewards)):
            if row != pivot and system[row, pivot]:
                system[row] = system[row] - system[row, pivot] * system[pivot]
    return system[:, -1]


def policy_values(arrays, policy):
    going, rewards = _reduced(arrays)
    policy = np.asarray(policy)
    chances = _exact(np.eye(rewards.shape[1])[policy] if policy.ndim == 1 else policy)
    chances /= chances.sum(-1, keepdims=True)
    return _solve((chances[..., None] * going).sum(1), (chances * rewards).sum(1))


def optimal_values(arrays):
    """Howard's algorithm. With γ = 1, values beyond `UNBOUNDED` stand for infinity."""
    (going, rewards), policy = _reduced(arrays), arrays.allowed.argmax(1)
    states = np.arange(len(policy))
    while True:
        values = _solve(going[states, policy], rewards[states, policy])
        q = np.where(arrays.allowed, rewards + going @ values, min(values) - 1)
        if (q.max(1) == values).all():
            return values
        policy = np.where(q.max(1) > values, q.argmax(1), policy)


def error(values, exact):
    return float(abs(_exact(values) - exact).max())
