"""Learning features: an encoder E and a decoder D such that A E D predicts [PA, R] (Song et al. 2016)."""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, Float

from rljax import inputs
from rljax.config import Real, check_count, check_real
from rljax.linear import equations, precision
from rljax.linear.equations import Equations
from rljax.linear.features import Features, Projected, Raw
from rljax.linear.log import Log
from rljax.linear.models import Prediction, targets
from rljax.linear.reading import take
from rljax.linear.regression import accumulate, by_row, fixed_point
from rljax.linear.vectors import Dense

_product = precision.jit(jnp.matmul)


class Encoder(struct.PyTreeNode):
    """A fitted pair E and D. They are not unique, but A E D, the residual and the values are."""

    basis: Features
    """What makes the raw features A."""
    matrix: Float[Array, "d width"]
    """E."""
    decoder: Float[Array, "width d+1"]
    """D = [D_s, D_r]."""
    residual: Float[Array, ""]
    """|A E D - [PA, R]|, the Frobenius norm. If it is 0, the encoded features are predictively optimal."""

    @property
    def features(self) -> Features:
        """The encoded features, for an agent or as a solver's `basis`."""
        return Projected(self.basis, self.matrix)

    def encode(self, raw: Any) -> Float[Array, "n width"]:
        """Return Φ = A E, for a batch of what the encoder was fitted on."""
        return self.features.matrix(inputs.numbers("raw", raw) if isinstance(self.basis, Raw) else raw)

    def weights(self, *, gamma: Real) -> Float[Array, " width"]:
        """Return w = (I - γ D_s E)⁻¹ D_r. If the residual is 0, Φw has no Bellman error."""
        dynamics = precision.widest(lambda: _product(self.decoder[:, :-1], self.matrix))
        return precision.narrowed(self.matrix.dtype, fixed_point(dynamics, self.decoder[:, -1], gamma))


def fit_encoder(
    raw: Any,
    next_raw: Any = None,
    rewards: Any = None,
    terminated: Any = None,
    *,
    width: int,
    ridge: Real = 0.0,
    basis: Any = None,
    sample_weights: Any = None,
) -> Encoder:
    """Minimise |A E D - [PA, R]|² + ridge |E D|² exactly, by reduced-rank regression.

    Args:
        raw: A, [n, d]; with a `basis`, n observations; or in place of all the arrays, a block. For action
            values each row is a pair of state and action: see `PerAction`.
        next_raw: PA from a model, or sampled successors, whose noise then stays in the residual.
        rewards: [n].
        terminated: [n]. The successors of these rows count as zeros.
        width: How many features to make.
        ridge: The penalty.
        basis: Raw features to compute from the observations, a chunk at a time.
        sample_weights: [n], how much each row counts.
    """
    ridge = check_real("ridge", ridge)
    data = take(
        Log(raw, rewards, next_raw, terminated, sample_weights),
        basis,
        aliases={"features": "raw", "next_features": "next_raw"},
    )
    width = check_width(width, data.basis.outline(data.log.features).size)
    sums = accumulate(Prediction(), [data], ridge)
    matrix, decoder = precision.widest(lambda: _fit(sums, width, ridge))
    residual = _distance(data.basis, data.pieces(), matrix, decoder)
    return Encoder(data.basis, *precision.narrowed(data.dtype, (matrix, decoder, residual)))


def predictive_residual(
    features: Any, next_raw: Any, rewards: Any, terminated: Any = None, *, sample_weights: Any = None
) -> Float[Array, ""]:
    """Return the least |Φ D - [PA, R]| over decoders D: how far `features` are from predictively optimal.

    Φ [n, k] may come from any encoder. A residual of 0 promises exact values only if that is linear in A.
    """
    log = Log(features, rewards, next_raw, terminated, sample_weights)
    data = take(log, None, aliases={"next_features": "next_raw"}, same_widths=False)
    sums = accumulate(Prediction(), [data], 0.0)
    decoder = precision.widest(lambda: _decoder(sums))
    return precision.narrowed(data.dtype, _distance(data.basis, data.pieces(), None, decoder))


def check_width(width: int, raw: int) -> int:
    if (width := check_count("width", width)) > raw:
        raise ValueError(f"width must be at most the number of raw features, {raw}, but got {width}.")
    return width


class Whitening(NamedTuple):
    """Coordinates in which the raw features are orthonormal. They do not depend on what is predicted."""

    of_sums: Float[Array, "d d"]
    """Takes the equations' sums into them."""
    to_weights: Float[Array, "d d"]
    """Takes weights out of them."""

    @staticmethod
    def of(sums: Equations, ridge: Real) -> "Whitening":
        gram, balance = sums._replace(target=jnp.eye(len(sums.matrix))).balanced(ridge)
        variance, directions = jnp.linalg.eigh(gram)
        root = directions * jnp.where(variance <= equations.noise_floor(gram), 0, jax.lax.rsqrt(variance))
        return Whitening(root.T @ balance, sums.unbalanced(root, ridge))

    def reduced_rank(self, target: Float[Array, "d m"], width: int) -> tuple[Array, Array]:
        """From AᵀY, make E = BV and D = Vᵀ, where B = A⁺Y and V has the top right singular vectors of AB."""
        fitted = self.of_sums @ target  # AB, in an orthonormal basis of A's columns.
        _, strength, directions = jnp.linalg.svd(fitted, full_matrices=False)
        useful = strength[:width] > equations.RANK_TOLERANCE * jnp.finfo(fitted.dtype).eps * strength[0]
        decoder = directions[:width] * useful[:, None]
        return self.to_weights @ (fitted @ decoder.T), decoder


@partial(precision.jit, static_argnames="width")
def _fit(sums: Equations, width: int, ridge: Real) -> tuple[Array, Array]:
    return Whitening.of(sums, ridge).reduced_rank(sums.target, width)


@precision.jit
def _decoder(sums: Equations) -> Float[Array, "k m"]:
    return sums.solve(0.0)[0]


def _distance(basis: Features, pieces: Any, encoder: Any, decoder: Any) -> Float[Array, ""]:
    """Go over the rows again. Taken from the sums, a small residual would be lost to cancellation."""
    return precision.widest(
        lambda: jnp.sqrt(sum(_squared_error(basis, log, encoder, decoder) for log in pieces))
    )


@precision.jit
def _squared_error(basis: Features, log: Log, encoder: Any, decoder: Any) -> Float[Array, ""]:
    def error(chunk: Log) -> Array:
        features = basis.vectors(chunk.features)
        encoded = features if encoder is None else Dense(features.dot(encoder.T))
        return chunk.sample_weights * ((encoded.dot(decoder.T) - targets(basis, chunk).values) ** 2).sum(0)

    return by_row(error, log, decoder.shape[1]).sum()
