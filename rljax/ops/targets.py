"""One-step targets. They are differentiable; the losses stop the gradient through them.

`gamma` is one number, or one for each sample: γ^k makes a k-step target of k summed rewards.
"""

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from rljax.config import Real, check_fraction, is_traced
from rljax.ops.arrays import check_same_shape, flags, floats, masked
from rljax.ops.policies import best_actions, uniform_over
from rljax.types import Mask


def _discounts(gamma: Real, reward: Array) -> Real:
    if not np.ndim(gamma):
        return check_fraction("gamma", gamma)
    if not is_traced(gamma) and np.size(gamma):
        check_fraction("gamma", np.min(gamma))
        check_fraction("gamma", np.max(gamma))
    check_same_shape(reward=reward, gamma=floats(gamma))
    return floats(gamma)


def td_target(
    reward: Float[Array, "*batch"],
    next_value: Float[Array, "*batch"],
    terminated: Bool[Array, "*batch"],
    *,
    gamma: Real,
) -> Float[Array, "*batch"]:
    """Compute r + γ V(s'), or r alone after termination, whatever `next_value` holds there.

    With Q(s', a') as `next_value` this is Sarsa's target. Sutton & Barto (2018), sections 6.1 and 6.4.
    """
    reward, next_value, terminated = floats(reward), floats(next_value), flags(terminated)
    check_same_shape(reward=reward, next_value=next_value, terminated=terminated)
    return reward + _discounts(gamma, reward) * jnp.where(terminated, 0, next_value)


def q_learning_target(
    reward: Float[Array, "*batch"],
    next_q: Float[Array, "*batch A"],
    terminated: Bool[Array, "*batch"],
    *,
    gamma: Real,
    next_allowed: Mask = None,
) -> Float[Array, "*batch"]:
    """Compute r + γ max Q(s', ·) over the allowed actions (Watkins 1989).

    A live state that allows none gives minus infinity.
    """
    return td_target(reward, masked(floats(next_q), next_allowed).max(-1), terminated, gamma=gamma)


def expected_sarsa_target(
    reward: Float[Array, "*batch"],
    next_q: Float[Array, "*batch A"],
    next_probs: Float[Array, "*batch A"],
    terminated: Bool[Array, "*batch"],
    *,
    gamma: Real,
) -> Float[Array, "*batch"]:
    """Compute r + γ Σ π(a|s') Q(s', a). Sutton & Barto (2018), section 6.6."""
    next_q, next_probs = floats(next_q), floats(next_probs)
    check_same_shape(next_q=next_q, next_probs=next_probs)
    next_value = jnp.sum(next_probs * jnp.where(next_probs == 0, 0, next_q), axis=-1)
    return td_target(reward, next_value, terminated, gamma=gamma)


def double_q_target(
    reward: Float[Array, "*batch"],
    next_q_online: Float[Array, "*batch A"],
    next_q_target: Float[Array, "*batch A"],
    terminated: Bool[Array, "*batch"],
    *,
    gamma: Real,
    next_allowed: Mask = None,
) -> Float[Array, "*batch"]:
    """Compute r + γ Q_target(s', argmax Q_online(s', ·)), averaged over ties (van Hasselt 2010).

    A live state that allows no action gives NaN.
    """
    online = floats(next_q_online)
    next_probs = uniform_over(best_actions(online, next_allowed), online.dtype)
    next_probs = jnp.where(flags(terminated)[..., None], 0, next_probs)  # Keeps NaN out of the gradient.
    return expected_sarsa_target(reward, next_q_target, next_probs, terminated, gamma=gamma)
