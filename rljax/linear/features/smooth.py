"""Smooth features of a few continuous entries. Those with an order list the simplest first."""

import itertools
import math
from functools import partial
from typing import Any, Self

import jax.numpy as jnp
import numpy as np

from rljax.config import check_switch, count, is_traced, real, static
from rljax.linear.features.base import Bounded, check_array, check_counts, entries, for_each_entry
from rljax.linear.vectors import Dense
from rljax.spaces import Spaces
from rljax.types import Obs

_MOST_FEATURES = 1_000_000
_FEW_ENTRIES = 16  # A reduction over so short an axis would not vectorise.


def _check_size(owner: Bounded, size: int, entries: int, lower: str) -> None:
    if size > _MOST_FEATURES:
        raise ValueError(
            f"{type(owner).__name__} of {entries} entries would have over {_MOST_FEATURES:,} features. "
            f"Lower {lower}; or, if this is a batch of observations, call .matrix."
        )


class Polynomial(Bounded):
    """All products of up to `degree` entries: 1, x, y, x², xy, y² and so on.

    The entries are taken as they are, unless `low` and `high` are given, which map them onto [-1, 1].
    """

    degree: int = count(2, low=0)

    def fill_in(self, space: Spaces) -> Self:
        return self if self.low is None and self.high is None else super().fill_in(space)

    def vector(self, obs: Obs) -> Dense:
        x = entries(obs) if self.low is None and self.high is None else 2 * self.position(obs) - 1
        _check_size(self, math.comb(len(x) + self.degree, self.degree), len(x), "degree")
        factors = np.array([*itertools.combinations_with_replacement(range(1 + len(x)), self.degree)], int)
        padded = jnp.append(jnp.ones(1), x)
        return Dense(math.prod((padded[factor] for factor in factors.T), start=jnp.ones(len(factors))))


class Fourier(Bounded):
    """cos(π c·x) for each c in {0, ..., order}^d, with the box mapped onto [0, 1] (Sutton & Barto, 9.5.2)."""

    order: int = count(3, low=0)
    coupling: int | None = count(None)
    """If given, no feature varies along more entries than this."""

    def vector(self, obs: Obs) -> Dense:
        x = self.position(obs)
        varying = range(min(len(x), self.coupling or len(x)) + 1)
        _check_size(
            self, sum(math.comb(len(x), n) * self.order**n for n in varying), len(x), "order or coupling"
        )
        frequencies = [
            np.bincount(np.array(along, int), multiples, len(x))
            for n in varying
            for along in itertools.combinations(range(len(x)), n)
            for multiples in itertools.product(range(1, self.order + 1), repeat=n)
        ]
        return Dense(jnp.cos(Dense(x).dot(jnp.asarray(np.pi * np.array(sorted(frequencies, key=np.sum))))))


class RadialBasis(Bounded):
    """A constant, and exp(-|(x - c) / width|² / 2) for each centre c: those listed, or an even grid."""

    grid: Any = static(5, check_counts)
    """How many centres span the box, corners included: one number, or one for each entry."""
    width: Any = real(None, check_array)
    """One number, or one for each entry; by default the grid's spacing."""
    centres: Any = real(None, partial(check_array, most_axes=2))
    """[centres, d], in place of the grid. They need a width."""
    constant: bool = static(True, check_switch)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.centres is not None and self.width is None:
            raise ValueError("Listed centres have no spacing to go by. Pass width too.")
        if self.width is not None and not is_traced(self.width) and np.any(self.width <= 0):
            raise ValueError(f"width must be positive, but got {self.width}.")

    def fill_in(self, space: Spaces) -> Self:
        return super().fill_in(space) if self.centres is None else self

    def vector(self, obs: Obs) -> Dense:
        x = entries(obs)
        if self.centres is None:
            grid, (low, high) = for_each_entry(self, "grid", len(x)), self.bounds(len(x))
            _check_size(self, math.prod(grid.tolist()), len(x), "grid")
            spacing = (high - low) / np.maximum(grid - 1, 1)
            centres = low + spacing * (np.indices(grid).reshape(len(x), -1).T + (grid == 1) / 2)
        else:
            centres = jnp.reshape(self.centres, (len(jnp.atleast_1d(self.centres)), -1))
            if centres.shape[1] != len(x):
                raise ValueError(
                    f"centres have {centres.shape[1]} entries, but the observation has {len(x)}."
                )
        width = spacing if self.width is None else for_each_entry(self, "width", len(x))
        sharpness = jnp.broadcast_to(1 / width, centres.shape)
        if self.constant:  # As a Gaussian of infinite width, it needs no kernel of its own.
            centres, sharpness = (jnp.pad(part, ((1, 0), (0, 0))) for part in (centres, sharpness))
        if len(x) > _FEW_ENTRIES:
            return Dense(jnp.exp(-(((x - centres) * sharpness) ** 2).sum(-1) / 2))
        return Dense(
            jnp.exp(-sum(((x[i] - centres[:, i]) * sharpness[:, i]) ** 2 for i in range(len(x))) / 2)
        )
