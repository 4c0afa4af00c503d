"""From a user's arrays to the checked parts of a model."""

import math
from typing import Any, NamedTuple

import numpy as np

from rljax.config import INT32_MAX, is_traced
from rljax.dp import inputs
from rljax.dp.dynamics import Dynamics
from rljax.dp.inputs import Checks
from rljax.dp.linear import WIDEST_BAND
from rljax.dp.transitions import Dense, Entries, Pairs, Sparse, States, Transitions, array_module

_SHORTEST_BAND = 256  # LU is quick enough below this, and small models then stack whatever their successors.
_SPARE_COLUMN_COST = 4  # Adding a spare column to its owner takes about as long as this many successors.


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


class Parts(NamedTuple):
    dynamics: Dynamics
    endings: Entries | None
    payoffs: Entries | None
    terminal: States | None


def dense(transitions: Any, rewards: Any, terminated: Any, allowed: Any) -> Draft:
    dtype, weights = inputs.precision(transitions, rewards), inputs.numbers("transitions", transitions)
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
    dtype, successors = inputs.precision(probabilities, rewards), inputs.numbers("successors", successors)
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
    return _draft(layout, arrange, "S_A_K", weights.shape, rewards, terminated, allowed)._replace(
        strays=strays
    )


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
    state, action, next_state = (_indices(name, column(name, given)) for name, given in named.items())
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
    _check_size(width, len(counts) + int(spare.sum()))
    order, rank = np.argsort(pair, kind="stable"), np.empty_like(pair)
    rank[order] = np.arange(len(pair)) - (np.cumsum(counts) - counts)[pair[order]]
    first_spare = len(counts) + np.cumsum(spare) - spare
    place = rank % width, np.where(rank < width, pair, first_spare[pair] + rank // width - 1)

    def arrange(numbers: Any) -> Entries:
        table = array_module(numbers).zeros((width, len(counts) + spare.sum()), numbers.dtype)
        if is_traced(numbers):
            return table.at[place].set(numbers)
        table[place] = numbers
        return table

    owners: Any = np.repeat(np.arange(len(counts), dtype=np.int32), spare)
    weights = arrange(column("probability", probability).astype(dtype))
    listed: Any = counts.reshape(actions, states) > 0
    if terminated is not None:
        terminated = arrange(inputs.flags("terminated", column("terminated", terminated)))
    return Draft(
        Sparse(weights, arrange(next_state.astype(np.int32)), owners, (actions, states)),
        payoffs=arrange(column("reward", reward).astype(dtype)),
        terminated=terminated,
        allowed=listed if allowed is None and not listed.all() else mask(allowed, states, actions),
    )


def _indices(name: str, column: Any) -> np.ndarray:
    if is_traced(column):
        raise TypeError(f"{name} decides the model's shape, so it cannot be traced. Use MDP.from_sparse.")
    Checks().refuse(
        ~inputs.is_index(column, INT32_MAX),
        lambda row: (
            f"{name} must be a whole number from 0 to {INT32_MAX - 1:,}, but row {row} has {column[row]}."
        ),
    )
    return column.astype(np.int64)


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


def finish(draft: Draft, gamma: Any, checks: Checks) -> Parts:
    """Check a draft, make its rows sum to 1, and set apart the transitions that end the episode."""
    layout, terminated, terminal, acts = draft.transitions, draft.terminated, draft.terminal, draft.allowed
    if terminal is not None:
        arrives = layout.of_successor(terminal)
        terminated = arrives if terminated is None else terminated | arrives
        acts = ~terminal[None] if acts is None else acts & ~terminal
        acts = array_module(acts).broadcast_to(acts, layout.shape)
    chances, terms = _chances(layout, acts, draft.strays, checks)

    going, endings, ending = chances, None, None
    if terminated is not None:
        going, endings = chances * ~terminated, chances * terminated
        ends = layout.by_pair("sum", endings)
        ending = ends / inputs.divisor(ends + layout.by_pair("sum", going))  # Exact at 0 and at 1.
    if draft.allowed is not None:
        terminal = _terminal_states(layout, draft.allowed, terminal, going, chances, checks)
    if ending is not None and terminal is not None:
        ending = array_module(ending, terminal).where(terminal, 1, ending)

    rewards, payoffs = draft.rewards, draft.payoffs
    cancelled: Any = np.zeros((), chances.dtype)
    if payoffs is not None:
        xp = array_module(payoffs, chances)
        payoffs = xp.where((chances == 0) & ~xp.isfinite(payoffs), 0, payoffs)
        with np.errstate(invalid="ignore"):
            rewards = layout.by_pair("sum", chances * payoffs)
            cancelled = (layout.by_pair("sum", chances * abs(payoffs)) - abs(rewards)).max()
    rewards = masked_rewards(rewards, acts, terminal, checks)
    dynamics = Dynamics(_with_band(layout.replace(weights=going)), rewards, ending, gamma, terms, cancelled)  # type: ignore[arg-type]
    return Parts(dynamics, endings, payoffs, terminal)


def _with_band(layout: Transitions) -> Transitions:
    """Note whether a policy's linear system can be solved by elimination along the states."""
    if isinstance(layout, Dense) or is_traced(layout.successors) or layout.shape[1] <= _SHORTEST_BAND:
        return layout
    states: Any = np.broadcast_to(np.arange(layout.shape[1], dtype=np.int32), layout.shape)
    state, band = layout.of_pair(states), 1
    for successors, weights in zip(layout.successors, layout.weights, strict=True):
        band = max(band, abs(successors - state).max(initial=0, where=is_traced(weights) or weights > 0))
        if band > WIDEST_BAND:
            return layout
    return layout.replace(band=int(band))


def _chances(layout: Transitions, acts: Any, strays: Any, checks: Checks) -> tuple[Entries, Any]:
    weights = layout.weights
    if acts is not None:
        weights = array_module(weights, acts).where(layout.of_pair(acts), weights, 0)
    checks.refuse(
        ~(layout.by_pair("min", weights) >= 0),
        lambda s, a: f"A probability of state {s}, action {a} is negative or NaN.",
    )
    possible = weights > 0
    if strays is not None:
        checks.refuse(
            layout.by_pair("max", strays & possible),
            lambda s, a: (
                f"A successor of state {s}, action {a} is not a whole number from 0 to {layout.shape[1] - 1}."
            ),
        )
    totals = layout.by_pair("sum", weights)
    # Counting a traced array's entries would cost as much as several sweeps.
    uncounted = isinstance(layout, Dense) and is_traced(weights)
    terms = np.array(len(weights)) if uncounted else layout.by_pair("sum", possible)

    def complaint(s: int, a: int) -> str:
        total, hint = totals[a, s], ""
        if total == 0:
            hint = " If the action is impossible there, mask it with allowed=."
        elif math.isclose(total, 2, rel_tol=1e-4):
            hint = " Is the pair listed twice?"
        elif total < 1:
            hint = " If the rest ends the episode, list it too and mark it with terminated=."
        return f"The probabilities of state {s}, action {a} must sum to 1, but sum to {total:.7g}.{hint}"

    wrong = ~inputs.sums_to_one(totals, terms)
    checks.refuse(wrong if acts is None else wrong & acts, complaint)
    return weights / layout.of_pair(inputs.divisor(totals)), terms.max().astype(weights.dtype)


def _terminal_states(
    layout: Transitions, allowed: Any, terminal: Any, going: Any, chances: Any, checks: Checks
) -> States:
    """A state may allow no action only if episodes end there."""
    idle = ~allowed.any(0) if terminal is None else ~allowed.any(0) & ~terminal
    if is_traced(idle) or idle.any():
        live = layout.by_successor("max", going > 0) | ~layout.by_successor("max", chances > 0)
        checks.refuse(
            idle & live,
            lambda s: (
                f"State {s} allows no action, yet is not only entered as an episode ends. "
                "Give it an action, or mark the transitions into it with terminated=."
            ),
        )
    return idle if terminal is None else idle | terminal


def masked_rewards(rewards: Any, acts: Any, terminal: Any, checks: Checks) -> Pairs:
    """Give masked actions minus infinity, and every action of a terminal state 0."""
    xp = array_module(rewards, acts, terminal)
    wrong = ~xp.isfinite(rewards)
    checks.refuse(
        wrong if acts is None else wrong & acts,
        lambda s, a: (
            f"The reward of state {s}, action {a} must be finite, but is {rewards[a, s]}. "
            "To rule an action out, mask it with allowed=."
        ),
    )
    rewards = rewards if acts is None else xp.where(acts, rewards, -np.inf)
    return rewards if terminal is None else xp.where(terminal, 0, rewards)
