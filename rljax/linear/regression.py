"""Streaming a log, a chunk at a time, into the equations of an estimator."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, NamedTuple, Protocol

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from rljax.config import Real, check_fraction, is_traced
from rljax.dp import ConvergenceError
from rljax.linear import equations, precision
from rljax.linear.equations import Equations
from rljax.linear.features import Features
from rljax.linear.log import Data, Log, in_chunks
from rljax.linear.vectors import Dense, Vector, add_outer
from rljax.types import Obs


class Rows(NamedTuple):
    """A chunk's part in Σ z (y - xᵀw) = 0. Only z carries the samples' weights."""

    z: Vector
    x: Vector
    y: Dense
    span: Vector
    """Vectors that span the same space as z. They tell how to balance the equations."""


class Estimator(Protocol):
    """A pytree of settings that turns a chunk into rows. It may carry a vector [k] from chunk to chunk."""

    def rows(
        self, basis: Features, chunk: Log, carry: Float[Array, " k"]
    ) -> tuple[Rows, Float[Array, " k"]]: ...


def successors(basis: Features, obs: Obs, terminated: Any) -> Vector:
    """Return φ(s'), and zeros after termination, whatever features the end state has."""
    vectors = basis.vectors(obs)
    return vectors if terminated is None else vectors.unless(terminated)


def accumulate(estimator: Estimator, parts: Iterable[Data], ridge: Real) -> Equations:
    """Sum over the parts. They are drawn outside float64 mode, which a caller's generator may not expect."""
    sums: Any = None
    carry = None
    for data in parts:
        for piece in data.pieces():
            sums, carry = precision.widest(partial(_add, estimator, data.basis, piece, ridge, sums, carry))
        if not is_traced(sums) and not all(np.isfinite(part).all() for part in sums[:3]):
            data.explain_non_finite()
            raise ValueError("The sums overflowed. Scale down the features, the rewards or the ratios.")
        sums = sums._replace(target=data.checks.spoil(sums.target))
    return sums


@precision.jit
def _add(
    estimator: Estimator, basis: Features, log: Log, ridge: Real, sums: Equations | None, carry: Any
) -> tuple[Equations, Float[Array, " k"]]:
    size = basis.outline(log.features).size
    chunks = in_chunks(len(log.rewards), size)
    if sums is not None and len(sums.matrix) != size:
        raise ValueError(f"This part of the log has {size} features, but the first had {len(sums.matrix)}.")

    def rows_at(numbers: Array, carry: Array) -> tuple[Rows, Array, Vector]:
        chunk = log.at(numbers)
        rows, carry = estimator.rows(basis, chunk, carry)
        return rows, carry, rows.span.scaled(jnp.sqrt(jax.lax.stop_gradient(chunk.sample_weights)))

    def absorb(root: Array, numbers: Array) -> tuple[Array, None]:
        return equations.absorb(root, rows_at(numbers, jnp.zeros(size))[2]), None

    def add(state: tuple[Equations, Array], numbers: Array) -> tuple[tuple[Equations, Array], None]:
        (matrix, target, squares, whitener), (rows, carry, span) = state[0], rows_at(numbers, state[1])
        z = equations.whitened(rows.z, whitener)
        matrix, target = add_outer(matrix, z, rows.x), add_outer(target, z, rows.y)
        return (Equations(matrix, target, squares + span.squares(), whitener), carry), None

    if sums is None:
        equations.check_fits(size)
        whitener, carry = None, jnp.zeros(size)
        if equations.needs_whitening():
            whitener = equations.whitener_of(
                jax.lax.scan(absorb, equations.first_root(size, ridge), chunks)[0]
            )
        targets = jax.eval_shape(rows_at, chunks[0], carry)[0].y.values.shape[0]
        sums = Equations(jnp.zeros((size, size)), jnp.zeros((size, targets)), jnp.zeros(size), whitener)
    return jax.lax.scan(add, (sums, carry), chunks)[0]


def by_row(function: Callable[[Log], Any], log: Log, entries: int) -> Any:
    """Apply `function` to each chunk, and return its results with the rows first."""
    results = jax.lax.map(lambda numbers: function(log.at(numbers)), in_chunks(len(log.rewards), entries))
    return jax.tree.map(lambda x: jax.lax.collapse(jnp.moveaxis(x, -1, 1), 0, 2)[: len(log.rewards)], results)


def solved(weights: Float[Array, "*shape"], met: Any) -> Float[Array, "*shape"]:
    """Refuse weights that do not meet their equations. Under a transformation they become NaN."""
    if is_traced(met):
        return jnp.where(met, weights, jnp.nan)
    if not met:
        raise ConvergenceError(
            "No weights meet the equations, as when gamma is 1 and rewards never end. "
            "Lower gamma, mark the terminations, or pass a ridge."
        )
    return weights


def fixed_point(
    dynamics: Float[Array, "k k"], rewards: Float[Array, " k"], gamma: Real, *, regular: Any = False
) -> Float[Array, " k"]:
    """Solve w = r + γ F w. If it is known to be `regular`, no direction is too weak to solve for."""
    gamma = check_fraction("gamma", gamma)
    return solved(*precision.widest(lambda: solve_model(dynamics, rewards, gamma, regular)))


@precision.jit
def solve_model(dynamics: Array, rewards: Array, gamma: Real, regular: Any = False) -> tuple[Array, Array]:
    matrix, target = jnp.eye(len(rewards)) - gamma * dynamics.astype(float), rewards.astype(float)[:, None]
    # However the features are scaled, the eigenvalues are of the size of the identity's.
    weights = equations.limit_of_ridge(
        matrix, target, jnp.where(regular, 0, equations.noise_floor(jnp.eye(1)))
    )
    return weights[:, 0], equations.meets(matrix, weights, target)
