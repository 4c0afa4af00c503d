"""A contextual problem whose means are linear in the features."""

import math
from typing import Any

from jaxtyping import Array, Float

from rljax.bandits import axis, inputs
from rljax.bandits.dice import Dice
from rljax.bandits.policy import MAX_ARMS
from rljax.bandits.problem import Problem, Round, by_run, table_setting
from rljax.config import Real, count, real
from rljax.kernels import stored


class Linear(Problem):
    """Each arm pays weightsᵀ x plus normal noise, for features x ~ N(0, I / features) new at each step."""

    weights: Any = table_setting(("features", "arms, features", "runs, arms, features"))
    """[arms, features] or [runs, arms, features]: all arms see one context [features].

    Or [features], with `arms`: each arm has features of its own, and the context is [arms, features].
    """
    std: Real = real(1.0)
    """The standard deviation of a reward about its mean."""
    arms: int | None = count(None, high=MAX_ARMS)
    """How many arms share weights of shape [features]."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.arms is None and self.weights.ndim == 1:
            raise ValueError("Weights of shape [features] are shared by all arms. Say how many with arms=.")
        if self.weights.ndim > 1 and self.arms not in (None, self.weights.shape[-2]):
            raise ValueError(f"arms is {self.arms}, but weights has rows for {self.weights.shape[-2]}.")

    def sizes(self) -> tuple[int | None, int]:
        return (len(self.weights) if self.weights.ndim == 3 else None), self.arms or self.weights.shape[-2]

    def reward_range(self) -> inputs.Bounds | None:
        return -math.inf, math.inf

    def start(self, dice: Dice) -> Float[Array, "arms features runs"]:
        return by_run(self.weights, 2, dice)

    def offer(self, kept: Array, dice: Dice) -> tuple[Array, Round]:
        features = kept.shape[1]
        shape = (self.sizes()[1], features) if self.weights.ndim == 1 else (features,)
        context = stored(dice.normal(*shape) / math.sqrt(features))
        return kept, Round.of(axis.dot(kept, context, axis=1), by_run(self.std, 1, dice), context)
