"""What every problem shares: the round that it deals, and tables that may have a row for each run."""

import dataclasses
import math
from functools import partial
from typing import Any, NamedTuple, Self

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from rljax.bandits import axis, inputs
from rljax.bandits.dice import Dice
from rljax.bandits.policy import Context
from rljax.config import (
    Settings,
    is_traced,
    real,
)
from rljax.kernels import stored

Arm = Int[Array, " runs"]
PerRun = Float[Array, " runs"]

PER_ARM = ("arms", "runs, arms")


class Round(NamedTuple):
    """What is on offer at one step. Where all runs agree, the axis of runs has length 1."""

    means: Float[Array, "arms runs"]
    best: PerRun
    """The mean that regret is measured from."""
    payout: Any = None
    """Whatever else `pay` needs."""
    context: Context = None

    @staticmethod
    def of(means: Float[Array, "arms runs"], payout: Any = None, context: Context = None) -> "Round":
        means = stored(means)
        return Round(means, axis.largest(means), payout, context)


class Problem(Settings):
    """A frozen pytree that deals a `Round` at each step, for many runs at once."""

    def sizes(self) -> tuple[int | None, int]:
        """Return the number of runs that the problem is written out for, if it is, and the number of arms."""
        raise NotImplementedError

    def for_budget(self, steps: int) -> Self:
        """Return the problem that is played for this many steps, or refuse."""
        return self

    def reward_range(self) -> inputs.Bounds | None:
        """Return the least and the most that can be paid, if that is known beforehand."""
        return None

    def start(self, dice: Dice) -> Any:
        """Return what each run keeps of the problem from step to step."""
        return None

    def offer(self, kept: Any, dice: Dice) -> tuple[Any, Round]:
        """Return what to keep and this step's round. By default the round that `start` gave never changes."""
        return kept, kept

    def pay(self, offer: Round, arm: Arm, mean: PerRun, dice: Dice) -> PerRun:
        """Return the reward. By default it is normal, and the payout holds standard deviations."""
        return mean + axis.read(offer.payout, arm) * dice.normal()


def table_setting(
    layouts: tuple[str, ...], default: Any = dataclasses.MISSING, bounds: inputs.Bounds = inputs.FINITE
) -> Any:
    return real(default, partial(inputs.check_table, layouts=layouts, bounds=bounds))


def by_run(given: Any, rank: int, dice: Dice) -> Float[Array, "... runs"]:
    """Put the runs last. A table with more than `rank` axes has a row for each run."""
    table = jnp.asarray(given)
    if table.ndim > rank:
        return jnp.moveaxis(table[dice.run], 0, -1)
    return jnp.expand_dims(table, (*range(rank - table.ndim), -1))


def sizes_of(*tables: Any) -> tuple[int | None, int]:
    *runs, arms = np.broadcast_shapes(*(table.shape for table in tables))
    return (runs[0] if runs else None), arms


def range_with_noise(noise: Any, means: Any = None) -> inputs.Bounds | None:
    if is_traced((noise, means)):
        return None
    if np.any(noise):
        return -math.inf, math.inf
    return None if means is None else (float(means.min()), float(means.max()))
