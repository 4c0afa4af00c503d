"""Policies that learn a preference H for each arm, and draw arms from its softmax."""

from functools import partial
from typing import ClassVar

import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float, Int

from rljax.bandits import axis, inputs
from rljax.bandits.dice import Dice
from rljax.bandits.policy import Context, Policy, Pull, State, averaged
from rljax.config import Real, check_positive, check_switch, real, static
from rljax.kernels import stored
from rljax.ops.statistics import Tally
from rljax.schedules import Rate, rate, value_at


def _softmax(preferences: Float[Array, "arms *runs"], lost: ArrayLike = 0) -> Float[Array, "arms *runs"]:
    """Exp3's preferences grow without limit, so their differences need what rounding has `lost`."""
    weights = stored(jnp.exp(preferences - axis.largest(preferences) + lost))
    return weights * stored(1 / axis.total(weights))


class GradientBandit(Policy):
    """Climb the gradient of the expected reward under π = softmax(H).

        H ← H + α (r - b) (onehot(arm) - π)

    The baseline b is the mean of all rewards, this one included. Sutton and Barto (2018), section 2.8.
    """

    learning_rate: Rate = rate(0.1)
    """The step α."""
    baseline: bool = static(True, check_switch)
    """Whether to subtract the mean reward; without it, b = 0."""

    def init(self, arms: int) -> State:
        state = super().init(arms)
        return state.replace(model=(jnp.zeros(state.counts.shape, jnp.float32), Tally.full(())))

    def probabilities(self, state: State) -> Float[Array, "arms *runs"]:
        """Return the chance that `select` gives each arm."""
        return _softmax(state.model[0])

    def choose(self, state: State, dice: Dice, context: Context) -> Int[Array, "*runs"]:
        return axis.draw(self.probabilities(state), dice)

    def learn(self, state: State, pull: Pull) -> State:
        (preferences, baseline), pi = state.model, self.probabilities(state)
        if self.baseline:
            baseline = stored(baseline.add((pull.reward - baseline.sums) / state.clock.after(1).as_float()))
        step = value_at(self.learning_rate, state.clock) * (pull.reward - baseline.sums)
        if pull.probability is not None:
            step *= axis.read(pi, pull.arm) / pull.probability
        preferences += stored(step) * (axis.is_arm(pull.arm, pi) - pi)
        return averaged(state, pull).replace(model=(preferences, baseline))


class Exp3(Policy):
    """Exponential weights, for rewards in [0, 1] that an adversary may have set.

        p = (1 - γ) softmax(H) + γ / K        H[arm] ← H[arm] + (γ / K) r / p[arm]

    Auer, Cesa-Bianchi, Freund and Schapire (2002), section 3.
    """

    reward_bounds: ClassVar[inputs.Bounds] = inputs.UNIT

    gamma: Real = real(0.1, partial(check_positive, high=1))
    """The share γ of uniform exploration. For T steps, the paper's bound takes sqrt(K ln K / 1.72 T)."""

    def init(self, arms: int) -> State:
        state = super().init(arms)
        return state.replace(model=Tally.full(state.counts.shape))

    def probabilities(self, state: State) -> Float[Array, "arms *runs"]:
        """Return the chance that `select` gives each arm."""
        return stored((1 - self.gamma) * _softmax(*state.model) + self.gamma / len(state.counts))

    def choose(self, state: State, dice: Dice, context: Context) -> Int[Array, "*runs"]:
        return axis.draw(self.probabilities(state), dice)

    def learn(self, state: State, pull: Pull) -> State:
        chance = (
            axis.read(self.probabilities(state), pull.arm) if pull.probability is None else pull.probability
        )
        preference = axis.read(state.model, pull.arm).add(
            self.gamma / len(state.counts) * pull.reward / chance
        )
        return averaged(state, pull).replace(model=axis.write(state.model, pull.arm, preference))
