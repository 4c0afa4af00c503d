"""A policy whose values are to be estimated: a table, or a function of one observation."""

import inspect
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Shaped

from rljax import inputs
from rljax.config import INT32_MAX, as_pytree
from rljax.dp.policies import check_chances
from rljax.ops.arrays import masked
from rljax.types import Mask, Obs

GivenPolicy = Shaped[Array, "S ..."] | Callable[..., Any]
"""Actions [S], probabilities [S, A], a planner's solution, or a function from one observation to either."""


def check_policy(name: str, policy: Any, dtype: Any = np.float32) -> Any:
    policy = getattr(policy, "policy", policy)
    if hasattr(policy, "as_function"):
        return policy.as_function()
    if hasattr(policy, "table"):
        policy = policy.table()
    if callable(policy):
        try:
            inspect.signature(policy).bind(None)
        except TypeError:
            raise TypeError(f"As a function, {name} must take an observation alone, and no key.") from None
        return as_pytree(policy)
    table = inputs.numbers(name, policy)
    if not table.ndim or table.ndim > 2:
        raise ValueError(f"{name} must be actions [S] or probabilities [S, A], but has shape {table.shape}.")
    if table.ndim == 2:
        check_chances(name, table.T.astype(float), inputs.Checks())
    else:
        inputs.Checks().refuse(
            ~inputs.is_index(table, INT32_MAX),
            lambda s: f"{name} must give a whole number from 0, but gives {table[s]} in state {s}.",
        )
    return table.astype(np.int32 if table.ndim == 1 else dtype)


def chances(
    name: str, policy: GivenPolicy | None, obs: Obs, actions: int, allowed: Mask, dtype: Any
) -> Float[Array, "n A"]:
    """Apply a checked policy to n observations; a table takes their numbers. None is uniformly random.

    A mask takes actions away from a policy, and the rest share their chances.
    """
    rows = len(jax.tree.leaves(obs)[0])
    if policy is None:
        chosen = jnp.ones((rows, actions))
    elif callable(policy):
        chosen = jax.vmap(lambda one: jnp.asarray(policy(one)))(obs)
    else:
        chosen = jnp.asarray(policy)[obs]
    if chosen.ndim == 1:
        chosen = chosen[:, None] == jnp.arange(actions)
    if chosen.shape != (rows, actions):
        raise ValueError(f"{name} must give an action or {actions} probabilities, not {chosen.shape[1:]}.")
    chosen = chosen.astype(dtype)
    if callable(policy):  # Only now can its numbers be seen. NaN makes the action a fault.
        sound = (chosen >= 0).all(-1) & inputs.sums_to_one(chosen.sum(-1), actions)
        chosen = jnp.where(sound[:, None], chosen, jnp.nan)
    weights = jnp.maximum(masked(chosen, allowed), 0)
    return weights / weights.sum(-1, keepdims=True)
