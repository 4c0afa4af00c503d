"""Entropy-regularised backups (Ziebart 2010; Haarnoja et al. 2017)."""

from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from rljax.dp.dynamics import ActionValues, Chain, Dynamics, Scalar, Values, average


class Soft(Dynamics):
    """A model that also pays `temperature` times the policy's entropy. A choice is log-probabilities."""

    temperature: Scalar
    terminal: Bool[Array, " S"] | None

    @staticmethod
    def of(model: Dynamics, temperature: Scalar, terminal: Bool[Array, " S"] | None) -> "Soft":
        actions = len(model.rewards)
        # A backup now sums over the actions as well, and rounds their entropy.
        rounds: Any = {
            "terms": (model.terms + 1) * actions,
            "cancelled": model.cancelled + temperature * actions,
        }
        return Soft(**vars(model) | rounds, temperature=temperature, terminal=terminal)

    def best(self, q: ActionValues, turn: Any = 0) -> tuple[Values, Float[Array, "A S"]]:
        """V = τ log Σ exp(Q / τ), and π = exp((Q - V) / τ)."""
        top = super().best(jax.lax.stop_gradient(q))[0]
        logits = jnp.where(q == -jnp.inf, -jnp.inf, jnp.where(q == -jnp.inf, 0, q - top) / self.temperature)
        excess = jax.nn.logsumexp(logits, 0)
        return top + self._bonus(excess), logits - excess

    def choice(self, action: Int[Array, " S"]) -> Float[Array, "A S"]:
        return jnp.log(jax.nn.one_hot(action, len(self.rewards), dtype=self.rewards.dtype, axis=0))

    def policy(self, choice: Float[Array, "A S"]) -> Float[Array, "S A"]:
        return jnp.exp(choice).T

    def follow(self, choice: Float[Array, "A S"]) -> Chain:
        chances = jnp.exp(choice)
        rewards = average(self.rewards, chances) - self._bonus(average(choice, chances))
        return Chain(self.transitions.mix(chances), rewards, average(self.end_chance, chances), self.gamma)

    def _bonus(self, entropy: Values) -> Values:
        return self.temperature * (entropy if self.terminal is None else jnp.where(self.terminal, 0, entropy))
