"""Solving x = b + M x, where M is a discounted or terminating chain, and differentiating fixed points."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool

from rljax.branching import when
from rljax.dp.dynamics import Values
from rljax.placement import on_cpu

Operator = Callable[[Values], Values]

LU_LIMIT = 2048
"""The most states for which one policy's matrix is written out and factorised."""

WIDEST_BAND = 4
"""Up to here XLA compiles the elimination to one kernel. Past it, sweeping is quicker."""

_SWEEPS = 256
_RESTART = 24
_POWER = 16  # GMRES works on I - M^16, so that its own arithmetic is small beside the sweeps.
_ROUNDS = 2000


def solve_linear(step: Operator, b: Values, band: int | None) -> tuple[Values, Bool[Array, ""]]:
    """Solve x = b + step(x) to rounding, and say whether that was reached.

    Sweeps finish a chain that mixes fast. What they leave goes to LU, or to GMRES if the chain is large.
    One that moves no further than `band` needs neither.
    """
    eps, sweeps, most_rounds = jnp.finfo(b.dtype).eps, min(len(b), _SWEEPS), 4
    correct: Callable[[Operator, Values], Values] = _by_lu
    if eliminates(band):
        correct, sweeps = partial(_by_elimination, band), 0
    elif len(b) > LU_LIMIT:
        correct, most_rounds = _by_gmres, _ROUNDS + len(b) // _SWEEPS

    def residual(x: Values) -> Values:
        return b + step(x) - x

    def roughness(x: Values) -> Array:
        return abs(residual(x)).max() / jnp.maximum(eps * (abs(x) + abs(b)).max(), jnp.finfo(b.dtype).tiny)

    def refine(carry: tuple[Values, Array, Array, Array]) -> tuple[Values, Array, Array, Array]:
        x, _, before, rounds = carry
        x = jax.lax.fori_loop(0, sweeps, lambda _, x: b + step(x), x)
        x = when(roughness(x) > 4, lambda x: x + correct(step, residual(x)), x)
        return x, before, roughness(x), rounds + 1

    def unfinished(carry: tuple[Values, Array, Array, Array]) -> Bool[Array, ""]:
        _, before, now, rounds = carry
        stalled = (now < 1000) & (now > before / 2)
        return (now > 4) & ~stalled & (rounds < most_rounds)

    unknown = jnp.array(jnp.inf, b.dtype)
    x, _, rough, _ = jax.lax.while_loop(unfinished, refine, (b, unknown, unknown, jnp.int32(0)))
    return x, rough < 1000


def eliminates(band: int | None) -> bool:
    return band is not None and on_cpu()  # An accelerator is slow at one state after another.


def _by_elimination(band: Any, step: Operator, residual: Values) -> Values:
    """Gaussian elimination within the band. I - M is diagonally dominant, so it needs no pivoting."""
    # States a whole width apart share no row, so one product with a comb of them reads an entry of each.
    width, states = 2 * band + 1, jnp.arange(len(residual))
    combs = (states % width == jnp.arange(width)[:, None]).astype(residual.dtype)
    products = jax.lax.map(lambda comb: comb - step(comb), combs)
    rows = jnp.take_along_axis(products.T, (states[:, None] + jnp.arange(-band, band + 1)) % width, 1)

    def eliminate(above: Array, given: Array) -> tuple[Array, Array]:
        """Each reduced row holds the entries after its diagonal of 1, and then its right-hand side."""
        row = list(given)
        for earlier in range(band):
            for offset, column in enumerate([*range(earlier + 1, earlier + 1 + band), width]):
                row[column] -= row[earlier] * above[earlier, offset]
        reduced = jnp.stack(row[band + 1 :]) / row[band]
        return jnp.concatenate([above[1:], reduced[None]]), reduced

    def substitute(below: Array, row: Array) -> tuple[Array, Array]:
        x = row[-1] - (row[:-1] * below).sum()
        return jnp.concatenate([x[None], below[:-1]]), x

    system = jnp.concatenate([rows, residual[:, None]], 1)
    _, reduced = jax.lax.scan(eliminate, jnp.zeros((band, band + 1), residual.dtype), system)
    return jax.lax.scan(substitute, jnp.zeros(band, residual.dtype), reduced, reverse=True)[1]


def _by_lu(step: Operator, residual: Values) -> Values:
    identity = jnp.eye(len(residual), dtype=residual.dtype)
    return jnp.linalg.solve(identity - jax.vmap(step, 1, 1)(identity), residual)


def _by_gmres(step: Operator, residual: Values) -> Values:
    """Use (I - M)(I + M + ... + M^(n-1)) = I - M^n."""

    def power(y: Values) -> Values:
        return y - jax.lax.scan(lambda x, _: (step(x), None), y, length=_POWER)[0]

    size = abs(residual).max()  # GMRES takes a small vector for zero.
    tolerance = jnp.finfo(residual.dtype).eps ** 0.5
    y, _ = jax.scipy.sparse.linalg.gmres(
        power, residual / size, tol=tolerance, restart=_RESTART, maxiter=1, solve_method="incremental"
    )
    correction = size * jax.lax.fori_loop(1, _POWER, lambda _, x: y + step(x), y)
    return jnp.where(jnp.isfinite(correction).all(), correction, 0)


def invert(operator: Operator, b: Values, band: int | None) -> Values:
    """Solve operator(x) = b for an operator I - M, differentiably. Failure gives NaN."""

    def solve(operator: Any, b: Values) -> Values:
        x, solved = solve_linear(lambda x: x - operator(x), b, band)
        # A small residual is a small error only if the solution is not too many times larger than b.
        blur = 100 * jnp.finfo(b.dtype).eps * abs(x)
        accurate = (blur.max() <= abs(b).max()) | (blur.sum() <= abs(b).sum())
        return jnp.where(solved & accurate, x, jnp.nan)

    return jax.lax.custom_linear_solve(operator, b, solve, transpose_solve=solve)


def implicit(back_up: Operator, values: Values, band: int | None) -> Values:
    """Return `values`, a fixed point of `back_up`, with the derivatives that being one implies."""
    return jax.lax.custom_root(
        lambda v: v - back_up(v), values, lambda _, known: known, partial(invert, band=band)
    )
