"""Random models."""

from typing import Any

import numpy as np

from rljax.config import Real, check_count
from rljax.dp.model import MDP, check_fits


def random_mdp(
    states: int = 1000,
    actions: int = 4,
    successors: int = 3,
    *,
    gamma: Real = 0.99,
    seed: int = 0,
    dtype: Any = np.float64,
) -> MDP:
    """Give each pair uniformly drawn successors, random chances of them, and a reward from 0 to 1."""
    named = {"states": states, "actions": actions, "successors": successors}
    shape = tuple(check_count(name, size) for name, size in named.items())
    check_fits(np.prod(shape, dtype=float))
    rng = np.random.default_rng(check_count("seed", seed, 0))
    chances = rng.standard_exponential(shape, dtype)
    chances /= chances.sum(-1, keepdims=True)
    return MDP.from_sparse(
        rng.integers(shape[0], size=shape, dtype=np.int32), chances, rng.random(shape[:2], dtype), gamma
    )
