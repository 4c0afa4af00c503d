"""The least-squares linear model of a Markov reward process, in the space of its features."""

from typing import Any, NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Float

from rljax.config import Real
from rljax.linear import equations, precision, processes
from rljax.linear.features import Features
from rljax.linear.log import Data, Log
from rljax.linear.reading import take
from rljax.linear.regression import Rows, accumulate, by_row, fixed_point, successors
from rljax.linear.vectors import Dense


class LinearModel(NamedTuple):
    """R ≈ Φr and PΦ ≈ ΦF (Parr et al. 2008). The rows are states, or samples."""

    reward_weights: Float[Array, " k"]
    """r = Φ⁺R."""
    dynamics: Float[Array, "k k"]
    """F = Φ⁺PΦ."""
    rewards: Float[Array, " n"]
    """R̂ = Φr."""
    next_features: Float[Array, "n k"]
    """P̂(Φ) = ΦF."""
    reward_error: Float[Array, " n"]
    """ΔR = R - R̂."""
    feature_error: Float[Array, "n k"]
    """ΔΦ = PΦ - P̂(Φ)."""

    def weights(self, *, gamma: Real) -> Float[Array, " k"]:
        """Return the model's exact value function, w = (I - γF)⁻¹ r, which is also LSTD's."""
        return precision.narrowed(self.dynamics.dtype, fixed_point(self.dynamics, self.reward_weights, gamma))


def linear_model(transitions: Any, rewards: Any, features: Any, *, distribution: Any = None) -> LinearModel:
    """Fit the model to transitions [S, S], rewards [S] and features [S, k], with states weighed as given."""
    return _model(processes.take(transitions, rewards, features, distribution))


def sampled_linear_model(
    features: Any,
    rewards: Any = None,
    next_features: Any = None,
    terminated: Any = None,
    *,
    basis: Any = None,
    sample_weights: Any = None,
) -> LinearModel:
    """Fit the model to a log, given as to `lstd`. Each row's errors include the noise of its own draw."""
    return _model(take(Log(features, rewards, next_features, terminated, sample_weights), basis))


def targets(basis: Features, chunk: Log) -> Dense:
    """Return [φ', r], which a model predicts."""
    return Dense(jnp.vstack([successors(basis, chunk.next_features, chunk.terminated).full(), chunk.rewards]))


class Prediction(NamedTuple):
    """Least squares from φ to [φ', r]."""

    def rows(self, basis: Features, chunk: Log, carry: Float[Array, " k"]) -> tuple[Rows, Float[Array, " k"]]:
        here = basis.vectors(chunk.features)
        return Rows(here.scaled(chunk.sample_weights), here, targets(basis, chunk), here), carry


def _model(data: Data) -> LinearModel:
    sums = accumulate(Prediction(), [data], 0.0)
    return precision.narrowed(data.dtype, precision.widest(lambda: _predict(data.basis, data.log, sums)))


@precision.jit
def _predict(basis: Features, log: Log, sums: equations.Equations) -> LinearModel:
    model = sums.solve(0.0)[0]

    def predict(chunk: Log) -> tuple[Array, Array]:
        predicted = basis.vectors(chunk.features).dot(model.T)
        return predicted, targets(basis, chunk).values - predicted

    parts = model, *by_row(predict, log, len(model))
    return LinearModel(*(column for part in parts for column in (part[:, -1], part[:, :-1])))
