"""Losses to minimise, one for each sample. No gradient flows into a target or an advantage."""

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Float

from rljax.config import Real, check_positive
from rljax.ops.arrays import check_same_shape, floats


def _error(prediction: Float[Array, "*batch"], target: Float[Array, "*batch"]) -> Float[Array, "*batch"]:
    prediction, target = floats(prediction), floats(target)
    check_same_shape(prediction=prediction, target=target)
    return prediction - jax.lax.stop_gradient(target)


def squared_loss(
    prediction: Float[Array, "*batch"], target: Float[Array, "*batch"]
) -> Float[Array, "*batch"]:
    """Compute ½ (y - Q)², so that a step of SGD is θ + η (y - Q) ∇Q."""
    return optax.l2_loss(_error(prediction, target))


def huber_loss(
    prediction: Float[Array, "*batch"], target: Float[Array, "*batch"], *, delta: Real = 1.0
) -> Float[Array, "*batch"]:
    """Compute `squared_loss` for errors up to `delta`, continued as a straight line beyond."""
    return optax.huber_loss(_error(prediction, target), delta=check_positive("delta", delta))


def quantile_loss(
    quantiles: Float[Array, "N *batch"],
    fractions: Float[Array, "N *batch"],
    targets: Float[Array, "M *batch"],
    *,
    kappa: Real = 1.0,
) -> Float[Array, "*batch"]:
    """Compute Σ_i mean_j |τ_i - 1(δ_ij < 0)| Huber(δ_ij) / κ, with δ_ij = targets[j] - quantiles[i].

    As κ tends to 0, it is least at the τ-quantiles of the targets (Dabney et al. 2018, equation 3).
    """
    quantiles, fractions, targets = floats(quantiles), floats(fractions), floats(targets)
    check_same_shape(quantiles=quantiles, fractions=fractions)
    if not (quantiles.ndim and targets.ndim) or quantiles.shape[1:] != targets.shape[1:]:
        raise ValueError(
            "quantiles and targets must be [N, *batch] and [M, *batch], "
            f"but got shapes {quantiles.shape} and {targets.shape}."
        )
    errors, kappa = jax.lax.stop_gradient(targets) - quantiles[:, None], check_positive("kappa", kappa)
    weights = jnp.where(errors < 0, 1 - fractions[:, None], fractions[:, None])
    return (weights * optax.huber_loss(errors, delta=kappa)).sum((0, 1)) / (kappa * len(targets))


def policy_gradient_loss(
    log_prob: Float[Array, "*batch"], advantage: Float[Array, "*batch"]
) -> Float[Array, "*batch"]:
    """Compute -A log π(a|s), whose descent follows A ∇log π(a|s) (Williams 1992)."""
    log_prob, advantage = floats(log_prob), floats(advantage)
    check_same_shape(log_prob=log_prob, advantage=advantage)
    return -jax.lax.stop_gradient(advantage) * log_prob


def clipped_surrogate_loss(
    log_prob: Float[Array, "*batch"],
    old_log_prob: Float[Array, "*batch"],
    advantage: Float[Array, "*batch"],
    *,
    clip: Real,
) -> Float[Array, "*batch"]:
    """Compute -min(ρ A, clip(ρ, 1 - ε, 1 + ε) A) with ρ = π / π_old (Schulman et al. 2017, equation 7)."""
    log_ratio, clip = _error(log_prob, old_log_prob), check_positive("clip", clip)
    ratio, advantage = jnp.exp(log_ratio), jax.lax.stop_gradient(floats(advantage))
    check_same_shape(log_prob=ratio, advantage=advantage)
    return -jnp.minimum(ratio * advantage, jnp.clip(ratio, 1 - clip, 1 + clip) * advantage)
