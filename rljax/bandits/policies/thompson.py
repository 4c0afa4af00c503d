"""Thompson sampling: draw each arm's mean from its posterior, and pull the arm whose draw is highest."""

from typing import ClassVar

import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from rljax.bandits import axis, inputs
from rljax.bandits.beta import beta_logit
from rljax.bandits.dice import Dice
from rljax.bandits.policy import Context, Policy, State
from rljax.config import Real, check_finite, check_positive, real

PerArm = Float[Array, "arms *runs"]


class Thompson(Policy):
    """Thompson sampling from Beta(alpha + wins, beta + losses), for rewards in [0, 1].

    A reward r counts as r wins and 1 - r losses.
    """

    reward_bounds: ClassVar[inputs.Bounds] = inputs.UNIT

    alpha: Real = real(1.0, check_positive)
    """The prior's wins."""
    beta: Real = real(1.0, check_positive)
    """The prior's losses."""

    def posterior(self, state: State) -> tuple[PerArm, PerArm]:
        """Return the two parameters of each arm's Beta distribution."""
        mean, lost = state.means
        wins, losses = state.counts * mean, state.counts * (1 - mean - lost)
        return self.alpha + jnp.maximum(wins, 0), self.beta + jnp.maximum(losses, 0)

    def expect(self, state: State, context: Context) -> PerArm:
        a, b = self.posterior(state)
        return a / (a + b)

    def choose(self, state: State, dice: Dice, context: Context) -> Int[Array, "*runs"]:
        return axis.best(beta_logit(dice.fork(0), *self.posterior(state)), dice.fork(1))


class GaussianThompson(Policy):
    """Thompson sampling with a normal prior on each mean, and normal noise of known size."""

    prior_mean: Real = real(0.0, check_finite)
    """The mean that each arm is expected to have."""
    prior_std: Real = real(1.0, check_positive)
    """How far an arm's mean may well lie from that."""
    noise_std: Real = real(1.0, check_positive)
    """The standard deviation of a reward about its arm's mean."""

    def posterior(self, state: State) -> tuple[PerArm, PerArm]:
        """Return the mean and the standard deviation of each arm's normal distribution."""
        prior_pulls = (self.noise_std / self.prior_std) ** 2  # The prior is worth this many rewards.
        share = 1 / (prior_pulls + state.counts)
        mean = share * (prior_pulls * self.prior_mean + state.counts * state.means.sums)
        return mean, self.noise_std * jnp.sqrt(share)

    def expect(self, state: State, context: Context) -> PerArm:
        return self.posterior(state)[0]

    def choose(self, state: State, dice: Dice, context: Context) -> Int[Array, "*runs"]:
        mean, std = self.posterior(state)
        return axis.best(mean + std * dice.fork(0).normal(len(mean)), dice.fork(1))
