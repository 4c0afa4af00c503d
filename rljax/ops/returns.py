"""Returns along streams of steps, each of which may span several episodes."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from rljax.config import Real, check_count, check_fraction
from rljax.ops.arrays import check_same_shape, flags, floats
from rljax.ops.targets import td_target


def _ends(reward: Array, terminated: Array, truncated: Array) -> Bool[Array, "T *batch"]:
    terminated, truncated = flags(terminated), flags(truncated)
    check_same_shape(reward=reward, terminated=terminated, truncated=truncated)
    if not reward.ndim:
        raise ValueError("Returns need time on the first axis, but got a single number.")
    return terminated | truncated


def discounted_returns(
    reward: Float[Array, "T *batch"],
    terminated: Bool[Array, "T *batch"],
    truncated: Bool[Array, "T *batch"],
    *,
    gamma: Real,
) -> Float[Array, "T *batch"]:
    """Compute G[t] = reward[t] + γ G[t + 1], up to the end of the episode or of the stream.

    Nothing is bootstrapped: for that, use `lambda_returns` with λ = 1.
    """
    reward, gamma = floats(reward), check_fraction("gamma", gamma)

    def back_up(later: Array, step: tuple[Array, Array]) -> tuple[Array, Array]:
        r, ended = step
        g = (r + gamma * jnp.where(ended, 0, later)).astype(r.dtype)
        return g, g

    steps = reward, _ends(reward, terminated, truncated)
    return jax.lax.scan(back_up, jnp.zeros(reward.shape[1:], reward.dtype), steps, reverse=True)[1]


def gae(
    reward: Float[Array, "T *batch"],
    value: Float[Array, "T *batch"],
    next_value: Float[Array, "T *batch"],
    terminated: Bool[Array, "T *batch"],
    truncated: Bool[Array, "T *batch"],
    *,
    gamma: Real,
    lam: Real,
) -> Float[Array, "T *batch"]:
    """Compute generalised advantages A[t] = δ[t] + γλ A[t + 1] (Schulman et al. 2016).

    δ[t] = reward[t] + γ next_value[t] - value[t], where `next_value[t]` is the value of the state that
    step t reached, before any reset.
    """
    target, value = td_target(reward, next_value, terminated, gamma=gamma), floats(value)
    check_same_shape(reward=target, value=value)
    return discounted_returns(target - value, terminated, truncated, gamma=gamma * check_fraction("lam", lam))


def lambda_returns(
    reward: Float[Array, "T *batch"],
    next_value: Float[Array, "T *batch"],
    terminated: Bool[Array, "T *batch"],
    truncated: Bool[Array, "T *batch"],
    *,
    gamma: Real,
    lam: Real,
) -> Float[Array, "T *batch"]:
    """Compute G[t] = reward[t] + γ ((1 - λ) next_value[t] + λ G[t + 1]).

    At a time-out, as at the end of the stream, the return bootstraps in full and looks no further.
    Sutton & Barto (2018), section 12.8.
    """
    reward, next_value, lam = floats(reward), floats(next_value), check_fraction("lam", lam)
    check_same_shape(reward=reward, next_value=next_value)
    last = _ends(reward, terminated, truncated).at[-1:].set(True)
    own_part = td_target(reward, jnp.where(last, 1, 1 - lam) * next_value, terminated, gamma=gamma)
    return discounted_returns(own_part, terminated, truncated, gamma=gamma * lam)


def n_step_returns(
    reward: Float[Array, "T *batch"],
    next_value: Float[Array, "T *batch"],
    terminated: Bool[Array, "T *batch"],
    truncated: Bool[Array, "T *batch"],
    *,
    gamma: Real,
    n: int,
) -> Float[Array, "T *batch"]:
    """Compute G[t] = reward[t] + ... + γ^(n-1) reward[t + n - 1] + γ^n next_value[t + n - 1].

    The window shortens at the end of the episode or of the stream. Sutton & Barto (2018), section 7.1.
    """
    reward, gamma, n = floats(reward), check_fraction("gamma", gamma), check_count("n", n)
    last = _ends(reward, terminated, truncated).at[-1:].set(True)
    one_step = td_target(reward, next_value, terminated, gamma=gamma)

    def lengthen(_: int, returns: Array) -> Array:
        return jnp.where(last, one_step, reward + gamma * jnp.roll(returns, -1, axis=0))

    return jax.lax.fori_loop(1, min(n, len(reward)), lengthen, one_step)
