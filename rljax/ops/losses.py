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
