"""How wrong a linear value function is, and why."""

from typing import Any, NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Float

from rljax import inputs
from rljax.config import Real, check_fraction
from rljax.inputs import array_module
from rljax.linear import precision, processes
from rljax.linear.equations import Equations
from rljax.linear.features import Features
from rljax.linear.features.base import check_array
from rljax.linear.log import Data, Log
from rljax.linear.reading import take
from rljax.linear.regression import Rows, accumulate, by_row, successors
from rljax.linear.vectors import Dense


class BellmanError(NamedTuple):
    """BE = R + γPΦw - Φw, and its two terms (Parr et al. 2008). The rows are states, or samples.

    The terms are orthogonal under `distribution`, so their squared norms add up too.
    """

    total: Float[Array, " n"]
    model_term: Float[Array, " n"]
    """ΔR + γΔΦw: what the features cannot predict."""
    value_term: Float[Array, " n"]
    """R̂ + γP̂(Φ)w - Φw: how far w is from solving the linear model. It is the projection of `total`."""
    reward_term: Float[Array, " n"]
    """ΔR, the part of the model term that w does not change."""
    distribution: Float[Array, " n"]
    """The weight of each row. They sum to 1."""

    def rms(self) -> dict[str, Float[Array, ""]]:
        """Return the root mean square of `total` and of each term."""
        return {name: _rms(getattr(self, name), self.distribution) for name in self._fields[:-1]}


def bellman_error(
    transitions: Any, rewards: Any, features: Any, weights: Any, *, gamma: Real, distribution: Any = None
) -> BellmanError:
    """Split the Bellman error of Φw, in a known Markov reward process.

    Args:
        transitions: P, [S, S], dense or SciPy's sparse. A row sums to less than 1 if the episode may end.
        rewards: R, [S].
        features: Φ, [S, k], or features of the states 0 to S - 1.
        weights: w, [k].
        gamma: The discount.
        distribution: [S], how much each state counts in the least-squares model; by default equally.
    """
    return _split(processes.take(transitions, rewards, features, distribution), weights, gamma)


def sampled_bellman_error(
    features: Any,
    rewards: Any = None,
    next_features: Any = None,
    terminated: Any = None,
    *,
    weights: Any,
    gamma: Real,
    basis: Any = None,
    sample_weights: Any = None,
) -> BellmanError:
    """Split the TD errors of a log, given as to `lstd`. A block's rows go environment by environment.

    The value term tends to the true one. The model term also holds the noise of each draw: from single
    draws, no method can tell that from error (Sutton & Barto 2018, section 11.6).
    """
    return _split(
        take(Log(features, rewards, next_features, terminated, sample_weights), basis), weights, gamma
    )


def projected_bellman_error(
    transitions: Any, rewards: Any, features: Any, weights: Any, *, gamma: Real, distribution: Any = None
) -> Float[Array, ""]:
    """Return the root mean square of Π BE, which TD and LSTD bring to 0. See `bellman_error`."""
    error = bellman_error(transitions, rewards, features, weights, gamma=gamma, distribution=distribution)
    return error.rms()["value_term"]


def value_error(
    transitions: Any, rewards: Any, features: Any, weights: Any, *, gamma: Real, distribution: Any = None
) -> Float[Array, ""]:
    """Return the root mean square of Φw - V, where V is the true value. See `bellman_error`."""
    data = processes.take(transitions, rewards, features, distribution)
    fitted = data.log.features @ _check_weights(data, weights)
    true = processes.true_values(transitions, rewards, gamma=gamma)
    return precision.narrowed(data.dtype, data.checks.spoil(_rms(fitted - true, data.log.sample_weights)))


def _rms(errors: Any, distribution: Any) -> Float[Array, ""]:
    return array_module(errors, distribution).sqrt((distribution * errors**2).sum(-1))


def _check_weights(data: Data, weights: Any) -> Any:
    size = data.basis.outline(data.log.features).size
    return check_array("weights", inputs.shaped("weights", weights, k=(size,)))


class _Projection(NamedTuple):
    """Least squares from φ to the TD error and the reward. Being linear, it needs no whole model F."""

    weights: Float[Array, " k"]
    gamma: Real

    def rows(self, basis: Features, chunk: Log, carry: Any) -> tuple[Rows, Any]:
        here, there = basis.vectors(chunk.features), successors(basis, chunk.next_features, chunk.terminated)
        error = chunk.rewards + self.gamma * there.dot(self.weights) - here.dot(self.weights)
        return Rows(
            here.scaled(chunk.sample_weights), here, Dense(jnp.stack([error, chunk.rewards])), here
        ), carry


def _split(data: Data, weights: Any, gamma: Real) -> BellmanError:
    projection = _Projection(_check_weights(data, weights), check_fraction("gamma", gamma))
    sums = accumulate(projection, [data], 0.0)
    return precision.narrowed(
        data.dtype, precision.widest(lambda: _terms(projection, data.basis, data.log, sums))
    )


@precision.jit
def _terms(projection: _Projection, basis: Features, log: Log, sums: Equations) -> BellmanError:
    fit = sums.solve(0.0)[0]

    def terms(chunk: Log) -> BellmanError:
        rows = projection.rows(basis, chunk, None)[0]
        (total, rewards), (projected, predicted) = rows.y.values, rows.x.dot(fit.T)
        return BellmanError(total, total - projected, projected, rewards - predicted, chunk.sample_weights)

    error = by_row(terms, log, len(fit))
    return error._replace(distribution=error.distribution / error.distribution.sum())
