"""Contextual policies: ridge regression of the reward on features, one reward at a time."""

from typing import Any, NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from rljax.bandits import axis, inputs
from rljax.bandits.dice import Dice
from rljax.bandits.policy import Context, Policy, Pull, State, averaged
from rljax.config import Real, check_positive, check_switch, count, real, static
from rljax.kernels import stored
from rljax.ops.statistics import Tally


class Regression(NamedTuple):
    """For each arm, or once for all: θ = A⁻¹ Σ r x, where A = ridge I + Σ x xᵀ."""

    weights: Tally
    """θ, [models, features]."""
    root: Float[Array, "models features features *runs"]
    """S, with S Sᵀ = A⁻¹. Updated directly in float32, A⁻¹ would not stay positive definite."""


class LinearPolicy(Policy, kw_only=True):
    """Takes a context [features], or [arms, features] where each arm has features of its own."""

    ridge: Real = real(1.0, check_positive)
    """The penalty on the weights' squared length."""
    shared: bool = static(False, check_switch)
    """Whether all arms have one vector of weights, and differ only in their features."""
    features: int | None = count(None)
    """The context's length. If None, the first update sets it, and so changes the state's shape."""

    def init(self, arms: int) -> State:
        state = super().init(arms)
        return state if self.features is None else self._with_prior(state, self.features)

    def _with_prior(self, state: State, features: int) -> State:
        models = 1 if self.shared else len(state.counts)
        root = (jnp.eye(features) / jnp.sqrt(self.ridge)).astype(jnp.float32)
        return state.replace(model=Regression(Tally.full((models, features)), jnp.tile(root, (models, 1, 1))))

    def fitted(self, state: State, context: Any, batch: tuple[int, ...] = ()) -> tuple[State, Context]:
        name = type(self).__name__
        if context is None:
            raise ValueError(f"{name} needs a context, but got none. Give one, or use a policy such as UCB1.")
        context = inputs.check_floats("context", context)
        if state.model is None and context.ndim > len(batch) and context.shape[-1]:
            state = self._with_prior(state, context.shape[-1])
        features = "features" if state.model is None else state.model.root.shape[-1]
        shapes = [(*batch, len(state.counts), features), (*batch, features)][: 1 if self.shared else 2]
        if context.shape not in shapes:
            raise ValueError(
                f"This {name} takes a context of shape {' or '.join(map(str, shapes))}, but got "
                f"{context.shape}. Its axes are [arms, features]; [features] serves unless shared=True."
            )
        return state, context

    def weights(self, state: State) -> Float[Array, "*arms features"]:
        """Return θ, which has a row for each arm unless it is shared."""
        if state.model is None:
            raise ValueError(
                "There are no weights before the first update. Set features= to have them from init."
            )
        return state.model.weights.sums[0] if self.shared else state.model.weights.sums

    def expect(self, state: State, context: Context) -> Float[Array, "arms *runs"]:
        return axis.dot(state.model.weights.sums, context, axis=1)

    def spread(self, state: State, context: Any) -> Float[Array, "arms features *runs"]:
        """Return Sᵀ x for each arm. Its length is sqrt(xᵀ A⁻¹ x)."""
        return stored(axis.dot(state.model.root, jnp.expand_dims(context, -state.counts.ndim), axis=1))

    def learn(self, state: State, pull: Pull) -> State:
        """Recursive least squares, in Potter's square-root form."""
        context: Any = pull.context
        x = axis.read(context, pull.arm) if context.ndim > state.counts.ndim else context
        model = jnp.zeros_like(pull.arm) if self.shared else pull.arm
        weights, root = axis.read(state.model, model)
        spread = stored(axis.dot(root, x[:, None]))
        direction = stored(axis.dot(root, spread, axis=1))  # A⁻¹ x
        variance = 1 + axis.dot(spread, spread)
        error = pull.reward - axis.dot(weights.sums, x)
        weights = weights.add(direction * stored(error / variance))
        root -= direction[:, None] * stored(spread / (variance + jnp.sqrt(variance)))
        return averaged(state, pull).replace(model=axis.write(state.model, model, Regression(weights, root)))


class LinUCB(LinearPolicy):
    """Pull the arm with the highest θᵀx + α sqrt(xᵀ A⁻¹ x). Li, Chu, Langford and Schapire (2010)."""

    alpha: Real = real(1.0)
    """The width α of the bound, in units of reward."""

    def indices(self, state: State, context: Any) -> Float[Array, " arms"]:
        """Return each arm's upper bound."""
        return self._bounds(*self._checked(state, context))

    def _bounds(self, state: State, context: Context) -> Float[Array, "arms *runs"]:
        spread = self.spread(state, context)
        width = jnp.sqrt(axis.dot(spread, spread, axis=1))
        return self.expect(state, context) + self.alpha * width

    def choose(self, state: State, dice: Dice, context: Context) -> Int[Array, "*runs"]:
        return axis.best(self._bounds(state, context), dice)


class LinearThompson(LinearPolicy):
    """Pull the arm with the highest wᵀx, for weights w ~ N(θ, v² A⁻¹). Agrawal and Goyal (2013)."""

    noise_std: Real = real(1.0)
    """The scale v. At the rewards' own standard deviation, w is a draw from the posterior."""

    def choose(self, state: State, dice: Dice, context: Context) -> Int[Array, "*runs"]:
        spread = self.spread(state, context)
        if self.shared:
            deviation = axis.dot(spread, stored(dice.fork(0).normal(spread.shape[1])), axis=1)
        else:  # The arms' weights are independent, so each wᵀx is one normal draw.
            deviation = jnp.sqrt(axis.dot(spread, spread, axis=1)) * dice.fork(0).normal(len(spread))
        return axis.best(self.expect(state, context) + self.noise_std * deviation, dice.fork(1))
