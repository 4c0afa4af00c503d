"""Policies that act on each arm's average reward. Sutton and Barto (2018), sections 2.2 to 2.6."""

import jax.numpy as jnp
from jaxtyping import Array, Int

from rljax.bandits import axis
from rljax.bandits.dice import Dice
from rljax.bandits.policy import Context, Policy, Pull, State, averaged
from rljax.config import Real, check_finite, real
from rljax.kernels import stored
from rljax.ops.statistics import Tally
from rljax.schedules import Rate, rate, value_at


class ActionValues(Policy, kw_only=True):
    """Keeps Q, an estimate of each arm's mean."""

    learning_rate: Rate | None = rate(None, high=1)
    """The step α in Q ← Q + α (r - Q), which can follow drifting arms; None gives sample averages."""
    initial_value: Real = real(0.0, check_finite)
    """Q before any reward. A high one makes even a greedy policy try every arm."""

    def init(self, arms: int) -> State:
        state = super().init(arms)
        return state.replace(means=Tally.full(state.counts.shape, self.initial_value))

    def learn(self, state: State, pull: Pull) -> State:
        if self.learning_rate is None:
            return averaged(state, pull)
        return averaged(state, pull, value_at(self.learning_rate, state.clock))


class EpsilonGreedy(ActionValues):
    """Pull any arm with chance ε, and otherwise one with the highest Q."""

    epsilon: Rate = rate(0.1, high=1)
    """The chance of a uniformly random arm, which may be the greedy one."""

    def choose(self, state: State, dice: Dice, context: Context) -> Int[Array, "*runs"]:
        explore = stored(dice.fork(0).uniform() < value_at(self.epsilon, state.clock))
        return axis.draw(jnp.where(explore, 1, axis.is_best(state.means.sums)), dice.fork(1))


class Greedy(ActionValues):
    """Pull an arm with the highest Q."""

    def choose(self, state: State, dice: Dice, context: Context) -> Int[Array, "*runs"]:
        return axis.best(state.means.sums, dice)


class Softmax(ActionValues):
    """Pull arms in proportion to exp(Q / temperature)."""

    temperature: Rate = rate(0.2)
    """In units of reward. At 0 the policy is greedy."""

    def choose(self, state: State, dice: Dice, context: Context) -> Int[Array, "*runs"]:
        shortfall = state.means.sums - axis.largest(state.means.sums)
        logits = jnp.where(shortfall == 0, 0, shortfall * stored(1 / value_at(self.temperature, state.clock)))
        return axis.draw(stored(jnp.exp(logits)), dice)
