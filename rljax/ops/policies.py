"""From action scores to probabilities, and from probabilities to actions.

Ties share their probability equally, and a masked action gets exactly none. A state that allows no
action is an error when the mask is concrete, and gives NaN under a JAX transformation.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from rljax.config import Real, check_fraction, check_positive, is_traced
from rljax.keys import Seed, as_key
from rljax.ops.arrays import flags, floats, masked
from rljax.types import Decision, Mask


def check_some_allowed(allowed: Mask) -> None:
    if allowed is not None and not is_traced(allowed) and not np.asarray(allowed).any(-1).all():
        raise ValueError("allowed has a state with no legal action. Allow at least one in each.")


def best_actions(q: Float[Array, "*batch A"], allowed: Mask) -> Bool[Array, "*batch A"]:
    q = masked(q, allowed)
    best = q == q.max(-1, keepdims=True)
    return best if allowed is None else best & flags(allowed)


def uniform_over(actions: Bool[Array, "*batch A"], dtype: np.dtype) -> Float[Array, "*batch A"]:
    count = actions.sum(-1, keepdims=True, dtype=dtype)
    return jnp.where(count > 0, actions / count, jnp.nan)  # XLA would turn a boolean's 0 / 0 into 0.


def greedy(q: Float[Array, "*batch A"], allowed: Mask = None) -> Float[Array, "*batch A"]:
    """Return the probabilities of the policy that takes a best allowed action."""
    check_some_allowed(allowed)
    q = floats(q)
    return uniform_over(best_actions(q, allowed), q.dtype)


def epsilon_greedy(
    q: Float[Array, "*batch A"], epsilon: Real, allowed: Mask = None
) -> Float[Array, "*batch A"]:
    """Return (1 - ε) greedy + ε uniform, where uniform covers every allowed action, the best included."""
    epsilon, exploit = check_fraction("epsilon", epsilon), greedy(q, allowed)
    explore = 1 / exploit.shape[-1] if allowed is None else uniform_over(flags(allowed), exploit.dtype)
    return (1 - epsilon) * exploit + epsilon * explore


def softmax(
    q: Float[Array, "*batch A"], temperature: Real = 1.0, allowed: Mask = None
) -> Float[Array, "*batch A"]:
    """Return probabilities in proportion to exp(q / temperature) over the allowed actions."""
    check_some_allowed(allowed)
    return jax.nn.softmax(masked(floats(q) / check_positive("temperature", temperature), allowed))


def sample(key: Seed, probs: Float[Array, "*batch A"]) -> Int[Array, "*batch"]:
    """Draw one action from each row of probabilities."""
    return jax.random.categorical(as_key(key), jnp.log(floats(probs))).astype(jnp.int32)


def pick(values: Float[Array, "*batch A"], action: Int[Array, "*batch"]) -> Float[Array, "*batch"]:
    """Return each row's entry for its action, and NaN for an action out of range."""
    values, action = floats(values), jnp.asarray(action)
    if action.shape != values.shape[:-1]:
        raise ValueError(f"action must have shape {values.shape[:-1]}, but got {action.shape}.")
    # A select, unlike a gather, has a gradient with no scatter in it.
    chosen = jnp.where(action[..., None] == jnp.arange(values.shape[-1]), values, 0).sum(-1)
    return jnp.where((action >= 0) & (action < values.shape[-1]), chosen, jnp.nan)


def decide(key: Seed, probs: Float[Array, "N A"]) -> Decision:
    """Draw one action from each row, and state its chance."""
    action = sample(key, probs)
    return Decision(action, jnp.log(pick(probs, action)).astype(jnp.float32))
