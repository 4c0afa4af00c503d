"""One update of a table from one transition. Scan them over a stream, or vmap them over runs.

A state or action outside the table is an error when it is concrete, and writes NaN when it is traced.
"""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, Int

from rljax.config import Real, check_real, is_traced
from rljax.ops.arrays import floats
from rljax.ops.targets import double_q_target, expected_sarsa_target, q_learning_target, td_target
from rljax.types import Mask

Index = Int[ArrayLike, ""]
Values = Float[Array, " S"]
Q = Float[Array, "S A"]


def look_up(table: Float[Array, "S ..."], *index: Int[ArrayLike, "*batch"]) -> Float[Array, "..."]:
    """Return `table[index]`. Plain indexing would clamp a large index, and wrap a negative one."""
    table = floats(table)
    for given, size in zip(index, table.shape, strict=False):
        if not is_traced(given) and not ((np.asarray(given) >= 0) & (np.asarray(given) < size)).all():
            raise ValueError(
                f"An index into a table of shape {table.shape} must be below {size}, but got {given}."
            )
    return table.at[tuple(map(jnp.asarray, index))].get(mode="fill", wrap_negative_indices=False)


def move_towards(
    table: Float[Array, "*shape"], index: tuple[Index, ...], target: Real, learning_rate: Real
) -> Float[Array, "*shape"]:
    """table[index] ← table[index] + α (target - table[index]). A return as target gives Monte Carlo."""
    table = floats(table)
    index = _one_entry(table, index, target)
    old = look_up(table, *index)
    new = old + check_real("learning_rate", learning_rate) * (target - old)
    return table.at[index].set(new.astype(table.dtype), mode="clip", wrap_negative_indices=False)


def _one_entry(table: Array, index: Any, *numbers: Real) -> tuple[Index, ...]:
    index = tuple(index) if isinstance(index, tuple | list) else (index,)
    if len(index) != table.ndim or any(np.ndim(part) for part in (*index, *numbers)):
        raise ValueError(
            f"An update takes one entry of the table {table.shape}, and one target. Scan over many."
        )
    return index


def _next(table: Any, next_state: Index, terminated: Any, *action: Index) -> Array:
    """After termination the next state may be any number."""
    xp = jnp if is_traced((next_state, terminated, action)) else np
    return look_up(table, *(xp.where(terminated, 0, part) for part in (next_state, *action)))


def td_update(
    values: Values,
    state: Index,
    reward: Real,
    next_state: Index,
    terminated: Any,
    *,
    learning_rate: Real,
    gamma: Real,
) -> Values:
    """Move V(s) towards r + γ V(s'). Sutton & Barto (2018), section 6.1."""
    target = td_target(floats(reward), _next(values, next_state, terminated), terminated, gamma=gamma)
    return move_towards(values, (state,), target, learning_rate)


def sarsa_update(
    q: Q, state: Index, action: Index, reward: Real, next_state: Index, next_action: Index, terminated: Any,
    *, learning_rate: Real, gamma: Real,
) -> Q:  # fmt: skip
    """Move Q(s, a) towards r + γ Q(s', a'). Sutton & Barto (2018), section 6.4."""
    target = td_target(floats(reward), _next(q, next_state, terminated, next_action), terminated, gamma=gamma)
    return move_towards(q, (state, action), target, learning_rate)


def expected_sarsa_update(
    q: Q, state: Index, action: Index, reward: Real, next_state: Index, next_probs: Float[Array, " A"],
    terminated: Any, *, learning_rate: Real, gamma: Real,
) -> Q:  # fmt: skip
    """Move Q(s, a) towards r + γ Σ π(a'|s') Q(s', a'). Sutton & Barto (2018), section 6.6."""
    next_q = _next(q, next_state, terminated)
    target = expected_sarsa_target(floats(reward), next_q, next_probs, terminated, gamma=gamma)
    return move_towards(q, (state, action), target, learning_rate)


def q_learning_update(
    q: Q, state: Index, action: Index, reward: Real, next_state: Index, terminated: Any,
    *, learning_rate: Real, gamma: Real, next_allowed: Mask = None,
) -> Q:  # fmt: skip
    """Move Q(s, a) towards r + γ max Q(s', ·) (Watkins 1989)."""
    next_q = _next(q, next_state, terminated)
    target = q_learning_target(floats(reward), next_q, terminated, gamma=gamma, next_allowed=next_allowed)
    return move_towards(q, (state, action), target, learning_rate)


def double_q_update(
    q: Q, other_q: Q, state: Index, action: Index, reward: Real, next_state: Index, terminated: Any,
    *, learning_rate: Real, gamma: Real, next_allowed: Mask = None,
) -> Q:  # fmt: skip
    """Move Q(s, a) towards r + γ Q_other(s', argmax Q(s', ·)) (van Hasselt 2010). Swap the two at random."""
    next_q, next_other = (_next(table, next_state, terminated) for table in (q, other_q))
    target = double_q_target(
        floats(reward), next_q, next_other, terminated, gamma=gamma, next_allowed=next_allowed
    )
    return move_towards(q, (state, action), target, learning_rate)


def trace_update(
    trace: Float[Array, "*shape"],
    index: tuple[Index, ...],
    decay: Real,
    *,
    replacing: bool = False,
    weight: Real = 1.0,
) -> Float[Array, "*shape"]:
    """Fade an eligibility trace by `decay`, usually γλ, and add a visit. Then table ← table + α δ trace."""
    trace = decay * floats(trace)
    index = _one_entry(trace, index, weight)
    before = look_up(trace, *index)
    visited = (0 * before if replacing else before) + weight
    return trace.at[index].set(visited, mode="clip", wrap_negative_indices=False)
