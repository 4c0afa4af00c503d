"""What one backup proves about the optimal values of a discounted model (MacQueen 1966; Porteus 1971).

If low ≤ TV - V ≤ high in every state, then V* - V lies between low / (1 - ρ) and high / (1 - ρ), where
ρ is γ times the least favourable chance of going on. The estimate is the middle of that range.
"""

from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Bool

from rljax.dp.dynamics import ActionValues, Dynamics, Scalar, Values, largest


class Rates(NamedTuple):
    """The range of γ times the chance of going on."""

    least: Scalar
    most: Scalar
    endless: Bool[Array, ""]
    """No action can end the episode, so adding a constant to the values changes no choice."""

    @staticmethod
    def of(model: Dynamics) -> "Rates":
        eps = jnp.finfo(model.rewards.dtype).eps
        rarest = likeliest = jnp.zeros_like(model.gamma)
        if model.ending is not None:
            rarest = jnp.where(model.allowed, model.ending, 1).min() * (1 - (model.terms + 1) * eps)
            likeliest = jnp.minimum(model.ending.max() * (1 + (model.terms + 1) * eps), 1)
        return Rates(model.gamma * (1 - likeliest), model.gamma * (1 - rarest), likeliest == 0)

    def widened(self) -> "Rates":
        """Allow for the rounding of γ, and of the probabilities."""
        eps = jnp.finfo(self.most.dtype).eps
        return self._replace(least=self.least * (1 - 3 * eps), most=self.most * (1 + 3 * eps))

    def totals(self, low: Scalar, high: Scalar) -> tuple[Scalar, Scalar]:
        """Add up all the changes still to come, at the least and at the most."""
        return (
            low / (1 - jnp.where(low > 0, self.least, self.most)),
            high / (1 - jnp.where(high > 0, self.most, self.least)),
        )

    def span(self, change: Values) -> Scalar:
        """Measure a change. Where episodes end, the end is one more state, and it never changes."""
        low, high = change.min(), change.max()
        return jnp.where(self.endless, high - low, jnp.maximum(high, 0) - jnp.minimum(low, 0))


class Estimate(NamedTuple):
    shift: Scalar
    """What to add to V."""
    bound: Scalar
    """The most that T(V + shift) can differ from V*."""


def estimate(model: Dynamics, rates: Rates, change: Values, rounding: Scalar, noise: Scalar) -> Estimate:
    """A change within the `noise` of the values says nothing, and adding it up would spoil them."""
    low, high, wide = change.min(), change.max(), rates.widened()
    shift = jnp.where(largest(change) > noise, sum(rates.totals(low, high)) / 2, 0)
    below, above = wide.totals(low - rounding, high + rounding)
    adding = (model.terms + 3) * jnp.finfo(change.dtype).eps * (abs(below) + abs(above))
    bound = rounding + wide.most * jnp.maximum(above - shift, shift - below) + adding
    contracts = (wide.most < 1) & jnp.isfinite(bound)
    return Estimate(jnp.where(contracts, shift, 0), jnp.where(contracts, bound, jnp.inf))


def informs(bound: Scalar, size: Scalar) -> Bool[Array, ""]:
    """Tell whether a bound says anything about numbers of this size, even if they are all 0."""
    return jnp.isfinite(bound) & (bound <= size / 2 + jnp.finfo(bound.dtype).tiny ** 0.5)


def shifted(model: Dynamics, q: ActionValues, shift: Scalar) -> ActionValues:
    """Turn the action values of V into those of V + shift."""
    return q + model.gamma * shift * (1 if model.ending is None else 1 - model.ending)
