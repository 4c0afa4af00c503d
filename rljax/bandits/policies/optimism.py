"""Policies that pull the arm with the highest upper confidence bound, and untried arms first."""

import math
from typing import ClassVar

import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from rljax.bandits import axis, inputs
from rljax.bandits.dice import Dice
from rljax.bandits.policy import Context, Policy, State
from rljax.config import Real, real
from rljax.kernels import stored

_NEWTON_STEPS = 3  # From the starting bound, enough for float32.


def _log_time(state: State) -> Float[Array, ""]:
    return jnp.log(jnp.maximum(state.clock.as_float(), 1))


class UCB1(Policy):
    """Pull the arm with the highest Q + c sqrt(ln t / N), after t pulls of which N were its own.

    Auer, Cesa-Bianchi and Fischer (2002).
    """

    c: Real = real(math.sqrt(2))
    """The width of the bound, in units of reward. The paper's √2 is for rewards in [0, 1]."""

    def indices(self, state: State) -> Float[Array, "arms *runs"]:
        """Return each arm's upper bound."""
        bonus = self.c * jnp.sqrt(stored(_log_time(state)) / state.counts)
        return jnp.where(state.counts == 0, jnp.inf, state.means.sums + bonus)

    def choose(self, state: State, dice: Dice, context: Context) -> Int[Array, "*runs"]:
        return axis.best(self.indices(state), dice)


class KLUCB(Policy):
    """Pull the arm with the highest q such that N kl(Q, q) ≤ ln t + c ln ln t, for rewards in [0, 1].

    kl is the divergence between two Bernoulli distributions. Garivier and Cappé (2011).
    """

    reward_bounds: ClassVar[inputs.Bounds] = inputs.UNIT

    c: Real = real(0.0)
    """The paper's proof takes 3, and its experiments 0."""

    def indices(self, state: State) -> Float[Array, "arms *runs"]:
        """Return each arm's upper bound."""
        log_t = _log_time(state)
        radius = stored(log_t + self.c * jnp.log(jnp.maximum(log_t, 1))) / state.counts
        return jnp.where(state.counts == 0, jnp.inf, kl_upper_bound(state.means.sums, radius))

    def choose(self, state: State, dice: Dice, context: Context) -> Int[Array, "*runs"]:
        return axis.best(self.indices(state), dice)


def kl_upper_bound(p: Float[Array, "*shape"], radius: Float[Array, "*shape"]) -> Float[Array, "*shape"]:
    """Return the largest q with kl(p, q) ≤ radius, by Newton's method in z = log((1 - p) / (1 - q)).

    There kl = (1 - p) z - p log(q / p) is convex, with slope (q - p) / q, and has no pole at q = 1.
    """
    p = jnp.clip(p, 1e-20, 1)
    rest = 1 - p
    # Start above the root: kl is at least (q - p)² / 2v, where v is the largest x (1 - x) from p to q.
    rise = jnp.minimum(
        radius + jnp.sqrt(radius * (radius + 2 * p)), jnp.sqrt(2 * radius * jnp.minimum(rest, 1 / 4))
    )
    z = jnp.minimum(-jnp.log1p(-stored(jnp.minimum(rise / rest, 1))), (radius - p * jnp.log(p)) / rest)
    rise = stored(-rest * jnp.expm1(-(z := stored(z))))
    for _ in range(_NEWTON_STEPS):  # Stored, each stage is short enough for the processor to overlap many.
        z = stored(z - (rest * z - p * jnp.log1p(rise / p) - radius) * (p + rise) / rise)
        rise = stored(-rest * jnp.expm1(-z))
    return jnp.where((radius > 0) & (rest > 0), p + rise, p)
