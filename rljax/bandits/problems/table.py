"""Rewards that are set beforehand, as by an adversary."""

from typing import Any, Self

import jax
import jax.numpy as jnp

from rljax.bandits import axis, inputs
from rljax.bandits.dice import Dice
from rljax.bandits.problem import Arm, PerRun, Problem, Round, range_with_noise, table_setting
from rljax.config import check_switch, static


class Table(Problem):
    """Rewards written out beforehand for every step and arm."""

    rewards: Any = table_setting(("steps, arms", "runs, steps, arms"))
    """[steps, arms], or [runs, steps, arms]."""
    hindsight: bool = static(False, check_switch)
    """Whether regret is against the one arm that pays most in all, and not against each step's best."""

    def sizes(self) -> tuple[int | None, int]:
        return (len(self.rewards) if self.rewards.ndim == 3 else None), self.rewards.shape[-1]

    def for_budget(self, steps: int) -> Self:
        rows = self.rewards.shape[-2]
        if steps > rows:
            raise ValueError(f"steps must be at most the table's {rows:,} rows, but got {steps:,}.")
        return jax.tree.map(lambda rewards: rewards[..., :steps, :], self)

    def reward_range(self) -> inputs.Bounds | None:
        return range_with_noise(0, self.rewards)

    def start(self, dice: Dice) -> Arm | None:
        if not self.hindsight:
            return None
        rewards = jnp.asarray(self.rewards)
        return (rewards[dice.run] if rewards.ndim == 3 else rewards[None]).sum(1).argmax(1)

    def offer(self, kept: Arm | None, dice: Dice) -> tuple[Arm | None, Round]:
        rewards = jnp.asarray(self.rewards)
        means = rewards[dice.run, dice.step].T if rewards.ndim == 3 else rewards[dice.step, :, None]
        return kept, Round.of(means) if kept is None else Round(means, axis.read(means, kept))

    def pay(self, offer: Round, arm: Arm, mean: PerRun, dice: Dice) -> PerRun:
        return mean
