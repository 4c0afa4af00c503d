"""A user's arrays or rows, rearranged into the layout that the solvers use."""

import math
from typing import Any, NamedTuple

import numpy as np

from rljax import inputs
from rljax.config import INT32_MAX, is_traced
from rljax.dp.transitions import Dense, Entries, Pairs, Sparse, States, Transitions
from rljax.inputs import array_module

_SPARE_COLUMN_COST = 4  # Adding a spare column to its owner takes about as long as this many successors.
_OTHER_FORMS = "For ragged models use MDP.from_rows, and for a SciPy matrix MDP.from_scipy."


class Draft(NamedTuple):
    """A model in its final layout, not yet checked. Rewards and termination may each take two forms."""

    transitions: Transitions
    rewards: Pairs | None = None
    payoffs: Entries | None = None
    terminated: Entries | None = None
    terminal: States | None = None
    allowed: Pairs | None = None
    strays: Entries | None = None
    """Successors that were not states."""


def dense(transitions: Any, rewards: Any, terminated: Any, allowed: Any) -> Draft:
    dtype = inputs.precision(transitions, rewards)
    weights = inputs.numbers("transitions", transitions, _OTHER_FORMS)
    if weights.ndim != 3 or weights.shape[0] != weights.shape[2]:
        hint = ""
        if weights.ndim == 3 and weights.shape[1] == weights.shape[2]:
            actions, states, _ = weights.shape
            hint = f" If that is [A, S, S], {(states, actions, states)} is due: pass its swapaxes(0, 1)."
        raise ValueError(f"transitions must have shape [S, A, S], but got {weights.shape}.{hint}")
    _check_size(*weights.shape[:2])
    layout = Dense(weights.astype(dtype, copy=False))
    return _draft(layout, lambda table: table, "S_A_S", weights.shape, rewards, terminated, allowed)


def sparse(successors: Any, probabilities: Any, rewards: Any, terminated: Any, allowed: Any) -> Draft:
    dtype = inputs.precision(probabilities, rewards)
    successors = inputs.numbers("successors", successors, _OTHER_FORMS)
    if successors.ndim != 3 or not successors.shape[2]:
        raise ValueError(f"successors must have shape [S, A, K], but got {successors.shape}.")
    states, actions, width = successors.shape
    _check_size(states, actions, width)
    weights = inputs.shaped("probabilities", probabilities, S_A_K=successors.shape)

    def arrange(table: Any) -> Entries:
        return table.T.reshape(width, -1)

    known, strays = inputs.is_index(successors, states), None
    if is_traced(known) or not known.all():  # Padding may hold anything.
        successors, strays = array_module(known).where(known, successors, 0), arrange(~known)
    layout = Sparse(
        arrange(weights.astype(dtype, copy=False)),
        arrange(successors.astype(np.int32, copy=False)),
        np.zeros(0, np.int32),  # type: ignore[arg-type]
        (actions, states),
    )
    draft = _draft(layout, arrange, "S_A_K", weights.shape, rewards, terminated, allowed)
    return draft._replace(strays=strays)


def _draft(
    layout: Transitions, arrange: Any, axes: str, shape: Any, rewards: Any, terminated: Any, allowed: Any
) -> Draft:
    shapes = {"S": shape[:1], "S_A": shape[:2], axes: shape}
    rewards = inputs.numbers("rewards", rewards)
    if rewards.ndim:
        inputs.shaped("rewards", rewards, **shapes)
    rewards = rewards.astype(layout.weights.dtype, copy=False)
    draft = Draft(layout, allowed=mask(allowed, *shape[:2]))
    if rewards.ndim == 3:
        draft = draft._replace(payoffs=arrange(rewards))
    else:
        draft = draft._replace(rewards=for_pairs(rewards, *shape[:2]))
    if terminated is None:
        return draft
    ends = inputs.flags("terminated", inputs.shaped("terminated", terminated, **shapes))
    if ends.ndim == 1:
        return draft._replace(terminal=ends)
    return draft._replace(terminated=layout.of_pair(ends.T) if ends.ndim == 2 else arrange(ends))


def rows(
    state: Any,
    action: Any,
    next_state: Any,
    probability: Any,
    reward: Any,
    terminated: Any,
    allowed: Any,
    states: int | None = None,
) -> Draft:
    """Pack rows into columns of the width that makes a sweep cheapest. Unlisted pairs are masked."""
    dtype, state = inputs.precision(probability, reward), inputs.numbers("state", state)
    if state.ndim != 1 or not len(state):
        raise ValueError(f"state must list at least one row, as [rows], but has shape {state.shape}.")

    def column(name: str, given: Any) -> Any:
        array = inputs.numbers(name, given)
        array = inputs.shaped(name, array, rows=state.shape) if array.ndim else array
        return array_module(array).broadcast_to(array, state.shape)

    named = {"state": state, "action": action, "next_state": next_state}
    state, action, next_state = (inputs.indices(name, column(name, given)) for name, given in named.items())
    least = int(max(state.max(), next_state.max())) + 1
    states, actions = max(states or 0, least), int(action.max()) + 1
    if allowed is not None and np.ndim(allowed) == 2:
        states, actions = max(states, np.shape(allowed)[0]), max(actions, np.shape(allowed)[1])
    if states > 2 * len(state):
        absent = np.setdiff1d(np.arange(2 * len(state) + 1), np.concatenate([state, next_state]))[0]
        raise ValueError(f"State {absent} is in no row. Number the states from 0 without gaps.")
    _check_size(states, actions)

    pair = action * states + state
    counts = np.bincount(pair, minlength=actions * states)
    width = _cheapest_width(counts)
    spare = np.maximum(counts - 1, 0) // width
    columns = len(counts) + int(spare.sum())
    _check_size(width, columns)
    # Tables usually come in this order already, and then the sort takes one pass.
    order, rank = np.argsort(state * actions + action, kind="stable"), np.empty_like(pair)
    by_state = counts.reshape(actions, states).T.ravel()
    rank[order] = np.arange(len(pair)) - np.repeat(np.cumsum(by_state) - by_state, by_state)
    first_spare = len(counts) + np.cumsum(spare) - spare
    place, beyond = rank * columns + pair, np.flatnonzero(rank >= width)
    place[beyond] = rank[beyond] % width * columns + first_spare[pair[beyond]] + rank[beyond] // width - 1

    def arrange(numbers: Any) -> Entries:
        table = array_module(numbers).zeros(width * columns, numbers.dtype)
        if is_traced(numbers):
            table = table.at[place].set(numbers)
        else:
            table[place] = numbers
        return table.reshape(width, columns)

    owners: Any = np.repeat(np.arange(len(counts), dtype=np.int32), spare)
    weights = arrange(column("probability", probability).astype(dtype, copy=False))
    listed: Any = counts.reshape(actions, states) > 0
    if terminated is not None:
        terminated = arrange(inputs.flags("terminated", column("terminated", terminated)))
    return Draft(
        Sparse(weights, arrange(next_state.astype(np.int32)), owners, (actions, states)),
        payoffs=arrange(column("reward", reward).astype(dtype, copy=False)),
        terminated=terminated,
        allowed=listed if allowed is None and not listed.all() else mask(allowed, states, actions),
    )


def _cheapest_width(counts: np.ndarray) -> int:
    lengths, pairs = np.unique(np.maximum(counts, 1), return_counts=True)

    def cost(width: int) -> int:
        return len(counts) * width + pairs @ ((lengths - 1) // width) * (width + _SPARE_COLUMN_COST)

    return min({*lengths.tolist(), *(2**power for power in range(7))}, key=lambda width: (cost(width), width))


def _check_size(*shape: int) -> None:
    if not 0 < math.prod(shape) <= INT32_MAX:
        sizes = " × ".join(f"{size:,}" for size in shape)
        raise ValueError(f"A model's table must have from 1 to {INT32_MAX:,} entries, but has {sizes}.")


def mask(allowed: Any, states: int, actions: int) -> Pairs | None:
    if allowed is None:
        return None
    return inputs.flags("allowed", inputs.shaped("allowed", allowed, S_A=(states, actions))).T


def for_pairs(rewards: Any, states: int, actions: int) -> Pairs:
    """Spread rewards [], [S] or [S, A] to [A, S]."""
    return array_module(rewards).broadcast_to(rewards.T, (actions, states))
