"""Arms that each pay from a distribution of their own."""

from typing import Any

import jax.numpy as jnp

from rljax.bandits import inputs
from rljax.bandits.dice import Dice
from rljax.bandits.policy import MAX_ARMS
from rljax.bandits.problem import (
    PER_ARM,
    Arm,
    PerRun,
    Problem,
    Round,
    by_run,
    range_with_noise,
    sizes_of,
    table_setting,
)
from rljax.config import Real, check_finite, count, real


class Bernoulli(Problem):
    """Each arm pays 1 with its own chance, and otherwise 0."""

    means: Any = table_setting(PER_ARM, bounds=inputs.UNIT)
    """[arms], or [runs, arms] for a problem of its own in each run."""

    def sizes(self) -> tuple[int | None, int]:
        return sizes_of(self.means)

    def start(self, dice: Dice) -> Round:
        means = by_run(self.means, 1, dice)
        return Round.of(jnp.where(inputs.within(means, inputs.UNIT), means, jnp.nan))

    def pay(self, offer: Round, arm: Arm, mean: PerRun, dice: Dice) -> PerRun:
        return (dice.uniform() < mean).astype(jnp.float32)


class Gaussian(Problem):
    """Each arm pays its own mean plus normal noise of its own size."""

    means: Any = table_setting(PER_ARM)
    """[arms], or [runs, arms] for a problem of its own in each run."""
    stds: Any = table_setting(("", *PER_ARM), 1.0, bounds=inputs.NOT_NEGATIVE)
    """Standard deviations, not variances: one number, [arms] or [runs, arms]."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if any(a != b for a, b in zip(self.means.shape[::-1], self.stds.shape[::-1], strict=False)):
            raise ValueError(
                f"stds must be one number or match means, of shape {self.means.shape}, "
                f"but got shape {self.stds.shape}."
            )

    def sizes(self) -> tuple[int | None, int]:
        return sizes_of(self.means, self.stds)

    def reward_range(self) -> inputs.Bounds | None:
        return range_with_noise(self.stds, self.means)

    def start(self, dice: Dice) -> Round:
        return Round.of(by_run(self.means, 1, dice), by_run(self.stds, 1, dice))


class Drifting(Gaussian):
    """Gaussian arms whose means take independent random walks. Regret is against each step's best arm."""

    drift: Real = real(0.01)
    """The standard deviation of a mean's move after each step."""

    def reward_range(self) -> inputs.Bounds | None:
        return range_with_noise(self.drift) or super().reward_range()

    def start(self, dice: Dice) -> Round:
        first = super().start(dice)
        return first._replace(means=jnp.broadcast_to(first.means, (len(first.means), len(dice.run))))

    def offer(self, kept: Round, dice: Dice) -> tuple[Round, Round]:
        moved = kept.means + self.drift * dice.normal(len(kept.means))
        return kept._replace(means=moved), Round.of(kept.means, kept.payout)


class Testbed(Problem):
    """Sutton and Barto's testbed: each run draws its arms' means from a normal distribution."""

    __test__ = False  # pytest would take it for a test, by its name.

    arms: int = count(10, high=MAX_ARMS)
    mean: Real = real(0.0, check_finite)
    """The centre of the arms' means."""
    spread: Real = real(1.0)
    """The standard deviation of the arms' means."""
    std: Real = real(1.0)
    """The standard deviation of a reward about its arm's mean."""

    def sizes(self) -> tuple[int | None, int]:
        return None, self.arms

    def reward_range(self) -> inputs.Bounds | None:
        return range_with_noise((self.spread, self.std))

    def start(self, dice: Dice) -> Round:
        return Round.of(self.mean + self.spread * dice.normal(self.arms), by_run(self.std, 1, dice))
