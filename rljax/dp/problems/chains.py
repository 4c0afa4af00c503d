"""Small chains on which linear methods are studied. `rljax.linear.bases` has their usual features."""

from collections.abc import Sequence

import numpy as np

from rljax.config import Real, check_count, check_fraction
from rljax.dp.model import MDP, check_fits

_PUBLISHED_PAYING = {4: (1, 2), 50: (9, 40)}


def baird(*, gamma: Real = 0.99) -> MDP:
    """Baird's counterexample: seven states and no rewards (Sutton & Barto 2018, section 11.2).

    Action 0 jumps to one of states 0 to 5, and action 1 to state 6. Off-policy TD diverges when it follows
    action 0 six times in seven, and estimates the values of always taking action 1.
    """
    return MDP.from_dense(np.broadcast_to([[1 / 6] * 6 + [0], [0] * 6 + [1]], (7, 2, 7)), np.zeros(7), gamma)


def boyan_chain(states: int = 13, *, gamma: Real = 1.0) -> MDP:
    """The Boyan chain: from the last state, fall by one or two at a cost of 3, down to state 0.

    The step from state 1 costs 2, so without discounting v(s) = -2s. There is one action.
    """
    states = check_count("states", states, 2)
    check_fits(2 * states)
    state = np.arange(states)
    successors = np.maximum(state[:, None, None] - np.array([1, 2]), 0)
    chances, rewards = np.full(successors.shape, 0.5), np.where(state == 1, -2, -3)
    return MDP.from_sparse(successors, chances, rewards, gamma, terminated=state == 0, start=states - 1)


def chain_walk(
    states: int = 20, paying: Sequence[int] | None = None, slip: Real = 0.1, *, gamma: Real = 0.9
) -> MDP:
    """The chain walk: go left (0) or right (1), or slip the other way (Lagoudakis & Parr 2003, section 9.1).

    Acting in a `paying` state earns 1. States count from 0. By default the two ends pay, except in the
    paper's chains of 4 states, where 1 and 2 do, and of 50, where 9 and 40 do.
    """
    states, slip = check_count("states", states, 2), check_fraction("slip", slip)
    check_fits(4 * states)
    if paying is None:
        paying = _PUBLISHED_PAYING.get(states, (0, states - 1))
    state = np.arange(states)
    rewards = np.isin(state, [check_count("paying", s, 0, states - 1) for s in np.ravel(paying)])
    successors = (state[:, None, None] + np.array([[-1, 1], [1, -1]])).clip(0, states - 1)
    chances = slip * np.broadcast_to([-1.0, 1.0], successors.shape) + np.array([1.0, 0.0])
    return MDP.from_sparse(successors, chances, rewards, gamma)
