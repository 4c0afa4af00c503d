"""Bandit problems: what each arm pays."""

import dataclasses
import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, Self, cast

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from rljax.bandits import axis, inputs
from rljax.bandits.dice import Dice
from rljax.bandits.policy import MAX_ARMS, Context
from rljax.config import Real, Settings, check_finite, check_switch, count, is_traced, real, static
from rljax.kernels import stored
from rljax.keys import drawing

Arm = Int[Array, " runs"]
PerRun = Float[Array, " runs"]

_PER_ARM = ("arms", "runs, arms")
_PER_STEP = ("steps, arms", "runs, steps, arms")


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


def _table(
    layouts: tuple[str, ...], default: Any = dataclasses.MISSING, bounds: inputs.Bounds = inputs.FINITE
) -> Any:
    return real(default, partial(inputs.check_table, layouts=layouts, bounds=bounds))


def _by_run(table: Any, rank: int, dice: Dice) -> Float[Array, "... runs"]:
    """Put the runs last. A table with more than `rank` axes has a row for each run."""
    table = jnp.asarray(table)
    if table.ndim > rank:
        return jnp.moveaxis(table[dice.run], 0, -1)
    return jnp.expand_dims(table, (*range(rank - table.ndim), -1))


def _sizes(*tables: Any) -> tuple[int | None, int]:
    *runs, arms = np.broadcast_shapes(*(table.shape for table in tables))
    return (runs[0] if runs else None), arms


def _range_with_noise(noise: Any, means: Any = None) -> inputs.Bounds | None:
    if is_traced((noise, means)):
        return None
    if np.any(noise):
        return -math.inf, math.inf
    return None if means is None else (float(means.min()), float(means.max()))


class Bernoulli(Problem):
    """Each arm pays 1 with its own chance, and otherwise 0."""

    means: Any = _table(_PER_ARM, bounds=inputs.UNIT)
    """[arms], or [runs, arms] for a problem of its own in each run."""

    def sizes(self) -> tuple[int | None, int]:
        return _sizes(self.means)

    def start(self, dice: Dice) -> Round:
        means = _by_run(self.means, 1, dice)
        return Round.of(jnp.where(inputs.within(means, inputs.UNIT), means, jnp.nan))

    def pay(self, offer: Round, arm: Arm, mean: PerRun, dice: Dice) -> PerRun:
        return (dice.uniform() < mean).astype(jnp.float32)


class Gaussian(Problem):
    """Each arm pays its own mean plus normal noise of its own size."""

    means: Any = _table(_PER_ARM)
    """[arms], or [runs, arms] for a problem of its own in each run."""
    stds: Any = _table(("", *_PER_ARM), 1.0, bounds=inputs.NOT_NEGATIVE)
    """Standard deviations, not variances: one number, [arms] or [runs, arms]."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if any(a != b for a, b in zip(self.means.shape[::-1], self.stds.shape[::-1], strict=False)):
            raise ValueError(
                f"stds must be one number or match means, of shape {self.means.shape}, "
                f"but got shape {self.stds.shape}."
            )

    def sizes(self) -> tuple[int | None, int]:
        return _sizes(self.means, self.stds)

    def reward_range(self) -> inputs.Bounds | None:
        return _range_with_noise(self.stds, self.means)

    def start(self, dice: Dice) -> Round:
        return Round.of(_by_run(self.means, 1, dice), _by_run(self.stds, 1, dice))


class Drifting(Gaussian):
    """Gaussian arms whose means take independent random walks. Regret is against each step's best arm."""

    drift: Real = real(0.01)
    """The standard deviation of a mean's move after each step."""

    def reward_range(self) -> inputs.Bounds | None:
        return _range_with_noise(self.drift) or super().reward_range()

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
        return _range_with_noise((self.spread, self.std))

    def start(self, dice: Dice) -> Round:
        return Round.of(self.mean + self.spread * dice.normal(self.arms), _by_run(self.std, 1, dice))


class Table(Problem):
    """Rewards written out beforehand for every step and arm."""

    rewards: Any = _table(_PER_STEP)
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
        return _range_with_noise(0, self.rewards)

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


class Linear(Problem):
    """Each arm pays weightsᵀ x plus normal noise, for features x ~ N(0, I / features) new at each step."""

    weights: Any = _table(("features", "arms, features", "runs, arms, features"))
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
        return _by_run(self.weights, 2, dice)

    def offer(self, kept: Array, dice: Dice) -> tuple[Array, Round]:
        features = kept.shape[1]
        shape = (self.sizes()[1], features) if self.weights.ndim == 1 else (features,)
        context = stored(dice.normal(*shape) / math.sqrt(features))
        return kept, Round.of(axis.dot(kept, context, axis=1), _by_run(self.std, 1, dice), context)


def _check_function(name: str, value: Any) -> Any:
    if not callable(value):
        raise TypeError(f"{name} must be a function, but got {value!r:.60}.")
    return value


def _check_means(name: str, value: Any) -> Any:
    if not callable(value):
        return inputs.check_table(name, value, _PER_ARM)
    return value if isinstance(value, jax.tree_util.Partial) else jax.tree_util.Partial(value)


class Custom(Problem):
    """Arms paid by your own JAX function."""

    reward: Callable[..., Any] = static(check=_check_function)
    """`reward(key, arm)`, or `reward(key, arm, context)` where there is a context."""
    means: Any = real(None, _check_means)
    """[arms], [runs, arms] or `means(context) -> [arms]`. Without it, regret and optimal pulls are NaN."""
    arms: int | None = count(None, high=MAX_ARMS)
    """Needed only without `means`."""
    context: Callable[..., Any] | None = static(None, _check_function)
    """`context(key, step)`, with steps from 0. For rewards that change with time, return the step."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.means is None and self.arms is None:
            raise ValueError("Custom needs means, or at least the number of arms: pass means= or arms=.")
        if callable(self.means) and self.context is None:
            raise ValueError(
                "means can be a function only of a context. Pass context=, or an array of means."
            )
        if self.arms not in (None, self.sizes()[1]):
            raise ValueError(f"arms is {self.arms}, but means has {self.sizes()[1]}.")

    def sizes(self) -> tuple[int | None, int]:
        if self.means is None:
            return None, cast(int, self.arms)
        if not callable(self.means):
            return _sizes(self.means)
        means = jax.eval_shape(lambda: self._means_in(self._context(jax.random.key(0), jnp.int32(0))))
        if means.ndim != 1:
            raise ValueError(f"means must return shape [arms], but gave {means.shape}.")
        return _sizes(means)

    def _context(self, key: Array, step: Array) -> Array:
        return jnp.asarray(drawing(lambda key: cast(Any, self.context)(key, step), key))

    def _means_in(self, context: Array) -> Array:
        return jnp.asarray(self.means(context), jnp.float32)

    def start(self, dice: Dice) -> Round | None:
        if self.means is None:
            return Round.of(jnp.full((self.sizes()[1], 1), jnp.nan, jnp.float32))
        return None if callable(self.means) else Round.of(_by_run(self.means, 1, dice))

    def offer(self, kept: Any, dice: Dice) -> tuple[Any, Round]:
        if self.context is None:
            return kept, kept
        context = jax.vmap(self._context, (0, None), -1)(dice.keys(), jnp.int32(dice.step))
        offer = Round.of(jax.vmap(self._means_in, -1, -1)(context)) if kept is None else kept
        return kept, offer._replace(context=context)

    def pay(self, offer: Round, arm: Arm, mean: PerRun, dice: Dice) -> PerRun:
        def one(key: Array, *given: Array) -> Array:
            reward = jnp.asarray(drawing(lambda key: self.reward(key, *given), key), jnp.float32)
            if reward.shape:
                raise ValueError(f"reward must return one number, but gave shape {reward.shape}.")
            return reward

        return jax.vmap(one, -1)(dice.keys(), arm, *([] if offer.context is None else [offer.context]))
