"""The one system that every batch solver ends in, Σ z (y - xᵀw) = 0, and how it is kept well conditioned.

Summing z xᵀ squares the features' condition number. Float64 can afford that. In float32 a first pass finds
a matrix T that makes the features orthonormal, and the sums take Tᵀz in place of z. The solution is the same.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax.scipy.linalg import lu_factor, lu_solve
from jaxtyping import Array, Bool, Float

from rljax import placement
from rljax.config import Real
from rljax.linear.vectors import Dense, Vector

Square = Float[Array, "k k"]

_COPIES = 6  # Of the matrix, at the peak of solving.
_REFINEMENTS = 4
RANK_TOLERANCE = 32  # In roundings. A weaker direction than this is what rounding made of a dependence.


def check_fits(size: int) -> None:
    needed, budget = _COPIES * size**2 * jnp.result_type(float).itemsize, placement.memory_budget()
    if needed > budget:
        raise MemoryError(
            f"Equations in {size:,} weights need about {needed / 1e9:,.0f} GB, but {budget / 1e9:,.0f} GB "
            "can be used here. Use fewer features, or an online agent such as LinearSarsa."
        )


def needs_whitening() -> bool:
    return jnp.result_type(float) == jnp.float32


def first_root(size: int, ridge: Real) -> Square:
    """Start a matrix R with RᵀR = ridge I + Σ φ φᵀ."""
    return jnp.sqrt(jax.lax.stop_gradient(ridge)) * jnp.eye(size)


def absorb(root: Square, features: Vector) -> Square:
    return jnp.linalg.qr(jnp.hstack([root.T, jax.lax.stop_gradient(features.full())]).T, mode="r")


def whitener_of(root: Square) -> Square:
    """Return T, with zeros in the columns that stand for directions in which the features never vary."""
    scale = _inverse_root((root**2).sum(0))
    _, strength, directions = jnp.linalg.svd(root * scale)
    weak = strength <= RANK_TOLERANCE * jnp.finfo(root.dtype).eps * strength[0]
    return scale[:, None] * directions.T * jnp.where(weak, 0, 1 / strength)


def whitened(features: Vector, whitener: Square | None) -> Vector:
    return features if whitener is None else Dense(features.dot(whitener.T))


def _inverse_root(squares: Float[Array, " k"]) -> Float[Array, " k"]:
    """A feature of which the log saw only a far tail counts as unseen. Its weight would overflow."""
    unseen = squares <= 1e-30 * jnp.minimum(squares.max(), 1)
    return jax.lax.stop_gradient(jnp.where(unseen, 0, jax.lax.rsqrt(squares)))


class Equations(NamedTuple):
    """`matrix` w = `target`, a column at a time."""

    matrix: Square
    """Σ z xᵀ."""
    target: Float[Array, "k m"]
    """Σ z yᵀ."""
    squares: Float[Array, " k"]
    """The sum of each feature's squares."""
    whitener: Square | None

    def balanced(self, ridge: Real) -> tuple[Square, Float[Array, "k m"]]:
        """Return the system for u, where w = `unbalanced`(u), in which every feature has the same size."""
        if self.whitener is not None:
            return (self.matrix + ridge * self.whitener.T) @ self.whitener, self.target
        scale = _inverse_root(self.squares + ridge)[:, None]
        return scale * (self.matrix + ridge * jnp.eye(len(scale))) * scale.T, scale * self.target

    def unbalanced(self, solution: Float[Array, "k m"], ridge: Real) -> Float[Array, "k m"]:
        if self.whitener is not None:
            return self.whitener @ solution
        return _inverse_root(self.squares + ridge)[:, None] * solution

    def unexplained(self, ridge: Real) -> Float[Array, ""]:
        """Return the share of the target that lies in directions too weak to solve for."""
        matrix, target = self.balanced(ridge)
        residual = target - matrix @ limit_of_ridge(matrix, target, noise_floor(matrix))
        return abs(residual).max() / jnp.maximum(abs(target).max(), jnp.finfo(matrix.dtype).tiny)

    def solve(self, ridge: Real) -> tuple[Float[Array, "k m"], Bool[Array, ""]]:
        """Return the weights, and whether they meet the equations. If they do not, none do."""
        matrix, target = self.balanced(ridge)
        solution = limit_of_ridge(matrix, target, noise_floor(matrix))
        return self.unbalanced(solution, ridge), meets(matrix, solution, target)


def noise_floor(matrix: Square) -> Float[Array, ""]:
    """Return a little more than the rounding errors of a balanced matrix."""
    size = jnp.sqrt(jnp.maximum((jax.lax.stop_gradient(matrix) ** 2).sum(1).max(), 1))
    return size * float(jnp.finfo(matrix.dtype).eps) ** 0.75


def limit_of_ridge(matrix: Square, target: Float[Array, "k m"], nudge: Real) -> Float[Array, "k m"]:
    """Solve a system. If it is singular to within `nudge`, choose the solution of a vanishing ridge.

    That one gives no weight to what is seen only in successors. The pseudo-inverse would, to fit rewards.
    """
    factors = lu_factor(matrix + nudge * jnp.eye(len(matrix)))

    def refine(_: int, solution: Array) -> Array:
        return solution + lu_solve(factors, target - matrix @ solution)

    def damp(_: int, part: Array) -> Array:
        """Shrink all but the null space, which rounding has let into the solution."""
        return nudge * lu_solve(factors, part)

    solution = jax.lax.fori_loop(0, _REFINEMENTS, refine, jnp.zeros_like(target))
    return solution - jax.lax.fori_loop(0, _REFINEMENTS, damp, solution)


def meets(matrix: Square, solution: Float[Array, "k m"], target: Float[Array, "k m"]) -> Bool[Array, ""]:
    """Judge each equation by its own terms, or a large reward would excuse a small one that never ends."""
    eps, residual, largest = jnp.finfo(matrix.dtype).eps, abs(target - matrix @ solution), abs(target).max()
    terms = jnp.minimum(abs(matrix) @ abs(solution) + abs(target), largest)
    return (residual <= eps**0.25 * terms + eps**0.5 * largest).all()
