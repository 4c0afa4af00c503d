"""The values of the logged policy, by LSTD(λ) and by Bellman-residual minimisation."""

import itertools
import warnings
from collections.abc import Iterator
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from rljax.config import Real, check_fraction, check_real, is_traced
from rljax.linear import precision
from rljax.linear.equations import Equations
from rljax.linear.features import Features
from rljax.linear.log import Data, Log
from rljax.linear.reading import take
from rljax.linear.regression import Estimator, Rows, accumulate, solved, successors
from rljax.linear.vectors import Dense, Vector
from rljax.placement import transforming
from rljax.types import Transition

_MORE_THAN_ROUNDING = 1e-8


def lstd(
    features: Any,
    rewards: Any = None,
    next_features: Any = None,
    terminated: Any = None,
    *,
    gamma: Real,
    lam: Real | None = None,
    ridge: Real = 0.0,
    basis: Any = None,
    truncated: Any = None,
    ratios: Any = None,
    sample_weights: Any = None,
) -> Float[Array, " k"]:
    """Return the weights at which TD(λ) would settle on this log (Sutton & Barto 2018, section 9.8).

        (Σ z (φ - γφ')ᵀ + ridge I) w = Σ z r,    z[t] = ρ[t] (γλ z[t - 1] + φ[t])

    Args:
        features: [n, k]; with a `basis`, n observations. In place of the four arrays, pass a block from
            `rljax.collect`, or an iterator of blocks or of tuples of arrays.
        rewards: [n].
        next_features: Like `features`. Those after a termination are ignored.
        terminated: [n]; by default no episode terminates.
        gamma: The discount.
        lam: λ. The rows must then be in order, and every end of an episode must be marked.
        ridge: Added to the diagonal. A singular system is solved without it too.
        basis: Features to compute from the observations, a chunk at a time, so that Φ is never held.
        truncated: [n], the rows after which an episode timed out or the log skips. They cut the trace.
        ratios: [n], ρ = π(a|s) / b(a|s), to estimate the values of π from a log of b.
        sample_weights: [n], how much each row counts.
    """
    estimator = _FixedPoint(
        check_fraction("gamma", gamma), lam if lam is None else check_fraction("lam", lam)
    )
    given = Log(features, rewards, next_features, terminated, sample_weights, truncated, ratios)
    parts = _parts(given, basis)
    return _fit(estimator, parts if lam is None else _warning_of_gaps(parts), ridge)


def brm(
    features: Any,
    rewards: Any = None,
    next_features: Any = None,
    terminated: Any = None,
    *,
    gamma: Real,
    ridge: Real = 0.0,
    basis: Any = None,
    second: tuple[Any, ...] | None = None,
    sample_weights: Any = None,
) -> Float[Array, " k"]:
    """Minimise the Bellman residual, Σ (r + γ φ'ᵀw - φᵀw)² + ridge |w|². The arguments are as in `lstd`.

    With sampled successors that also penalises the variance of their values, and so is biased unless the
    dynamics are deterministic. Pass expected successors PΦ; or as `second`, the `(next_features, terminated)`
    of another independent draw from each row's state (Sutton & Barto 2018, section 11.5).
    """
    given = Log(features, rewards, next_features, terminated, sample_weights)
    if second is not None:
        if not isinstance(second, tuple) or len(second) != 2:
            raise TypeError("second must be a pair (next_features, terminated); terminated may be None.")
        given = given._replace(second_features=second[0], second_terminated=second[1])
    return _fit(_Residual(check_fraction("gamma", gamma)), _parts(given, basis), ridge)


class _FixedPoint(NamedTuple):
    gamma: Real
    lam: Real | None

    def rows(self, basis: Features, chunk: Log, carry: Float[Array, " k"]) -> tuple[Rows, Float[Array, " k"]]:
        here, there = basis.vectors(chunk.features), successors(basis, chunk.next_features, chunk.terminated)
        ratio = jnp.ones_like(chunk.rewards) if chunk.ratios is None else chunk.ratios.astype(float)
        z = here.scaled(chunk.sample_weights * ratio)
        if self.lam is not None:
            z, carry = _traces(z, ratio, jnp.where(chunk.ended(), 0, self.gamma * self.lam), chunk, carry)
        return Rows(z, here.plus(there.scaled(-self.gamma)), Dense(chunk.rewards[None]), here), carry


def _traces(visits: Vector, ratio: Array, fade: Array, chunk: Log, carry: Array) -> tuple[Dense, Array]:
    """Return each row's trace, and what the last one leaves for the next chunk."""

    def step(faded: Array, row: tuple[Array, ...]) -> tuple[Array, Array]:
        visit, ratio, fade, padding = row
        trace = ratio * faded + visit
        return jnp.where(padding, faded, fade * trace), jnp.where(padding, 0, trace)

    carry, traces = jax.lax.scan(step, carry, (visits.full().T, ratio, fade, chunk.padding))
    return Dense(traces.T), carry


class _Residual(NamedTuple):
    gamma: Real

    def rows(self, basis: Features, chunk: Log, carry: Float[Array, " k"]) -> tuple[Rows, Float[Array, " k"]]:
        here = basis.vectors(chunk.features)

        def difference(next_features: Any, terminated: Any) -> Vector:
            return here.plus(successors(basis, next_features, terminated).scaled(-self.gamma))

        gradient = x = difference(chunk.next_features, chunk.terminated)
        if chunk.second_features is not None:
            gradient = difference(chunk.second_features, chunk.second_terminated)
        return Rows(gradient.scaled(chunk.sample_weights), x, Dense(chunk.rewards[None]), gradient), carry


def _parts(given: Log, basis: Any) -> Iterator[Data]:
    if not isinstance(given.features, Iterator):
        yield take(given, basis)
        return
    if any(column is not None for column in given[1:]):
        raise TypeError("With an iterator, every array must come from it.")
    if transforming():
        raise TypeError("An iterator is read on the host. Under jit or vmap, pass arrays and a basis.")
    for number, part in enumerate(given.features):
        if isinstance(part, Transition):
            part = (part,)
        if not isinstance(part, tuple) or len(part) > 5:
            raise TypeError(
                "Each part must be a block, or (features, rewards, next_features, terminated, truncated)."
            )
        names = ("features", "rewards", "next_features", "terminated", "truncated")
        yield take(given._replace(**dict(zip(names, part, strict=False))), basis, part=number)


def _warning_of_gaps(parts: Iterator[Data]) -> Iterator[Data]:
    """A trace that runs on into another episode gives wrong values, and nothing else would show it."""
    last: Data | None = None
    for data in parts:
        if not is_traced(data.log):
            rows = np.flatnonzero(~data.log.ended()[:-1][:10_000])
            _warn_unless_followed(data, rows, data, rows + 1)
            if last and not last.log.ended()[-1]:
                _warn_unless_followed(last, np.array([len(last.log.rewards) - 1]), data, np.array([0]))
            last = data
        yield data


def _warn_unless_followed(earlier: Data, rows: np.ndarray, later: Data, next_rows: np.ndarray) -> None:
    for there, here in zip(
        *map(jax.tree.leaves, (earlier.log.next_features, later.log.features)), strict=True
    ):
        if here.shape[1:] != there.shape[1:]:
            continue
        follows = np.isclose(there[rows], here[next_rows], atol=1e-5).all(tuple(range(1, here.ndim)))
        if not follows.all():
            warnings.warn(
                f"lam needs the rows in order, but the one after {earlier.place(rows[follows.argmin()])} "
                "does not start where that ended. Mark time-outs and gaps in truncated.",
                stacklevel=6,
            )
            return


def _fit(estimator: Estimator, parts: Iterator[Data], ridge: Real) -> Float[Array, " k"]:
    ridge, first = check_real("ridge", ridge), next(parts, None)
    if first is None:
        raise ValueError("The iterator gave no transitions.")
    sums, dtype = accumulate(estimator, itertools.chain([first], parts), ridge), first.dtype
    weights, met, unexplained = precision.widest(lambda: _solve(sums, ridge))
    if not is_traced(met) and met and unexplained > _MORE_THAN_ROUNDING:
        warnings.warn(
            "The features are so nearly dependent that a direction which matters was left out. "
            "Centre them, as low and high do for Polynomial, or pass a ridge.",
            RuntimeWarning,
            stacklevel=3,
        )
    return precision.narrowed(dtype, solved(weights, met))


@precision.jit
def _solve(sums: Equations, ridge: Real) -> tuple[Float[Array, " k"], Any, Float[Array, ""]]:
    weights, met = sums.solve(ridge)
    return weights[:, 0], met, sums.unexplained(ridge)
