"""The features with which the classic tasks were published."""

import math

import numpy as np

from rljax.config import check_count
from rljax.linear.features import Features, Lookup, Polynomial, RadialBasis


def baird() -> Features:
    """Eight features for seven states: V(s) = 2 w[s] + w[7], except that V(6) = w[6] + 2 w[7]."""
    return Lookup(np.column_stack([np.diag([2] * 6 + [1]), [1] * 6 + [2]]))


def boyan_chain(states: int = 13) -> Features:
    """A triangle on every fourth state, from the start down to state 0."""
    states = check_count("states", states, 2)
    peaks = np.arange(states - 1, -4, -4)
    return Lookup(np.maximum(1 - abs(np.arange(states)[:, None] - peaks) / 4, 0))


def chain_walk(states: int = 20) -> Features:
    """A quadratic for up to 4 states, a quartic for up to 20, and then a constant and ten Gaussians."""
    states = check_count("states", states, 2)
    if states <= 20:
        return Polynomial(2 if states <= 4 else 4)
    return RadialBasis(10, width=4 * states / 50, low=0, high=states - 1)


def pendulum() -> Features:
    """A constant, and Gaussians of width 1 on {-π/4, 0, π/4} × {-1, 0, 1}."""
    return RadialBasis(3, width=1, low=[-math.pi / 4, -1], high=[math.pi / 4, 1])
