"""From a draft to the checked parts of a model."""

import math
from typing import Any, NamedTuple

import numpy as np

from rljax import inputs
from rljax.config import is_traced
from rljax.dp.drafts import Draft
from rljax.dp.dynamics import Dynamics
from rljax.dp.linear import WIDEST_BAND
from rljax.dp.transitions import Dense, Entries, Pairs, States, Transitions
from rljax.inputs import Checks, array_module

_SHORTEST_BAND = 256  # LU is quick enough below this, and small models then stack whatever their successors.


class Parts(NamedTuple):
    dynamics: Dynamics
    endings: Entries | None
    payoffs: Entries | None
    terminal: States | None


def finish(draft: Draft, gamma: Any, checks: Checks) -> Parts:
    """Check a draft, make its rows sum to 1, and set apart the transitions that end the episode."""
    layout, terminated, terminal, acts = draft.transitions, draft.terminated, draft.terminal, draft.allowed
    if terminal is not None:
        arrives = layout.of_successor(terminal)
        terminated = arrives if terminated is None else terminated | arrives
        acts = ~terminal[None] if acts is None else acts & ~terminal
        acts = array_module(acts).broadcast_to(acts, layout.shape)
    layout, terms = _normalised(layout, acts, draft.strays, checks)
    weights = layout.weights

    going, endings, ending = weights, None, None
    if terminated is not None:
        going, endings = weights * ~terminated, weights * terminated
        ends = layout.by_pair("sum", endings)
        ending = ends / inputs.divisor(ends + layout.by_pair("sum", going))  # Exact at 0 and at 1.
    if draft.allowed is not None:
        terminal = _terminal_states(layout, draft.allowed, terminal, going, checks)
    if ending is not None and terminal is not None:
        ending = array_module(ending, terminal).where(terminal, 1, ending)

    rewards, payoffs = draft.rewards, draft.payoffs
    cancelled: Any = np.zeros((), weights.dtype)
    if payoffs is not None:
        xp = array_module(payoffs, weights)
        payoffs = xp.where((weights == 0) & ~xp.isfinite(payoffs), 0, payoffs)
        with np.errstate(invalid="ignore"):
            shares = layout.chances(weights) * payoffs
            rewards = layout.by_pair("sum", shares)
            cancelled = (layout.by_pair("sum", abs(shares)) - abs(rewards)).max()
    rewards = masked_rewards(rewards, acts, terminal, checks)
    dynamics = Dynamics(_with_band(layout.replace(weights=going)), rewards, ending, gamma, terms, cancelled)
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


def _normalised(layout: Transitions, acts: Any, strays: Any, checks: Checks) -> tuple[Transitions, Any]:
    weights = layout.weights
    if acts is not None:
        weights = array_module(weights, acts).where(layout.of_pair(acts), weights, 0)
    least = weights.min()  # Much quicker than looking at each pair, which only a message needs.
    if is_traced(least) or not least >= 0:
        checks.refuse(
            ~((least if is_traced(least) else layout.by_pair("min", weights)) >= 0),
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
    return layout.replace(weights=weights).divided(inputs.divisor(totals)), terms.max().astype(weights.dtype)


def _terminal_states(layout: Transitions, allowed: Any, terminal: Any, going: Any, checks: Checks) -> States:
    """A state may allow no action only if episodes end there."""
    idle = ~allowed.any(0) if terminal is None else ~allowed.any(0) & ~terminal
    if is_traced(idle) or idle.any():
        live = layout.by_successor("max", going > 0) | ~layout.by_successor("max", layout.weights > 0)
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
