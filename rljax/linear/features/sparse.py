"""Binary features of which few are active. They cost time in proportion to those few."""

import itertools
import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Int, UInt32

from rljax import inputs
from rljax.config import INT32_MAX, check_count, count, static
from rljax.linear.features.base import Bounded, Features, check_counts, for_each_entry
from rljax.linear.vectors import Active
from rljax.spaces import Discrete, Spaces
from rljax.types import Obs


def _ones_at(index: Int[Array, " active"], size: int, valid: Bool[Array, ""]) -> Active:
    return Active(jnp.where(valid, jnp.ones(index.shape), jnp.nan), index.astype(jnp.int32), size)


def state_number(owner: Features, obs: Obs, sizes: Any) -> tuple[Int[Array, ""], Bool[Array, ""]]:
    """Number a discrete observation, with its last part changing fastest, and say whether it is in range."""
    name, parts = type(owner).__name__, [jnp.asarray(part) for part in jax.tree.leaves(obs)]
    if sizes is None:
        raise ValueError(
            f"{name} needs the number of states. Pass it, or take an environment's with .on(env)."
        )
    sizes = np.atleast_1d(sizes).tolist()
    if [part.size for part in parts] != [1] * len(sizes):
        shapes = [part.shape for part in parts]
        raise ValueError(
            f"{name} takes an observation of {len(sizes)} whole numbers, but got shapes {shapes}."
        )
    number, valid = jnp.int32(0), jnp.bool(True)
    for part, size in zip(parts, sizes, strict=True):
        number = number * size + jnp.clip(part.reshape(()).astype(jnp.int32), 0, size - 1)
        valid &= inputs.is_index(part.reshape(()), size)
    return number, valid


def state_sizes(owner: Features, space: Spaces, given: Any) -> tuple[int, ...]:
    """Count the values of each part of a discrete space. Sizes that were `given` must agree."""
    name, parts = type(owner).__name__, jax.tree.leaves(space)
    if not all(isinstance(part, Discrete) for part in parts):
        raise ValueError(f"{name} needs discrete observations, but got {space}. Use Tiles.")
    sizes = tuple(part.n for part in parts)
    if given is not None and tuple(np.ravel(given)) != sizes:
        raise ValueError(f"{name} is for {given} states, but the observation space is {space}.")
    return sizes


class OneHot(Features):
    """One feature for each state, which makes a linear method a tabular one."""

    states: Any = static(None, check_counts)
    """How many there are, or how many values each part of the observation has."""

    def fill_in(self, space: Spaces) -> Features:
        return self.replace(states=state_sizes(self, space, self.states))

    def vector(self, obs: Obs) -> Active:
        number, valid = state_number(self, obs, self.states)
        return _ones_at(number[None], check_count("states", math.prod(np.ravel(self.states).tolist())), valid)


def _check_groups(name: str, given: Any) -> int | tuple[int, ...]:
    if not np.ndim(given):
        return check_count(name, given)
    return tuple(inputs.indices(name, inputs.numbers(name, given).ravel()).tolist())


class Aggregation(Features):
    """One feature for each group of states."""

    groups: Any = static(10, _check_groups)
    """How many even runs of neighbouring states to make, or the group of each state."""
    states: Any = static(None, check_counts)
    """As in `OneHot`."""

    def fill_in(self, space: Spaces) -> Features:
        return self.replace(states=state_sizes(self, space, self.states))

    def vector(self, obs: Obs) -> Active:
        listed = isinstance(self.groups, tuple)
        sizes: Any = self.states or (len(self.groups) if listed else None)
        (number, valid), states = state_number(self, obs, sizes), math.prod(np.ravel(sizes).tolist())
        group = np.array(self.groups) if listed else np.arange(states) * self.groups // states
        if len(group) != states:
            raise ValueError(f"groups covers {len(group):,} states, but there are {states:,}.")
        return _ones_at(jnp.asarray(group)[number[None]], int(group.max()) + 1, valid)


class Tiles(Bounded):
    """Tile coding: several shifted grids, with one active tile in each (Sutton & Barto 2018, section 9.5.4).

    Tiling t is shifted along entry i by (2i + 1) t / tilings of a tile, so the shifts are not all diagonal.
    Odd numbers that share a factor with `tilings` are skipped, since they would repeat a shift.
    To cover the box when shifted, a grid has one more tile along each entry. One tiling is a plain grid.
    """

    tilings: int = count(8)
    tiles: Any = static(8, check_counts)
    """How many tiles span the box: one number, or one for each entry."""
    buckets: int | None = count(None)
    """If the tiles would be more than this, hash them into this many features, a share for each tiling."""

    def __post_init__(self) -> None:
        super().__post_init__()
        check_count("buckets", self.buckets or self.tilings, low=self.tilings)

    def vector(self, obs: Obs) -> Active:
        position, tiling = self.position(obs), np.arange(self.tilings)
        tiles = for_each_entry(self, "tiles", len(position)).tolist()
        sides = [n + (self.tilings > 1) for n in tiles]
        exact = math.prod(sides)
        share = exact if self.buckets is None else min(exact, self.buckets // self.tilings)
        if share * self.tilings > INT32_MAX:
            raise ValueError(f"{len(tiles)} entries make too many tiles. Hash them with buckets=2**20.")
        tile = jnp.zeros(self.tilings, jnp.uint32)
        strides = (odd for odd in itertools.count(1, 2) if math.gcd(odd, self.tilings) == 1)
        for entry, side in enumerate(sides):
            shift = next(strides) * tiling % self.tilings / self.tilings
            along = jnp.minimum(position[entry] * tiles[entry] + shift, side - 1).astype(jnp.uint32)
            tile = tile * side + along if share == exact else _mixed(tile + along + tiling.astype(np.uint32))
        index = (tile if share == exact else tile % share).astype(jnp.int32) + tiling * share
        return _ones_at(index, share * self.tilings, ~jnp.isnan(position.sum()))


def _mixed(word: UInt32[Array, " tilings"]) -> UInt32[Array, " tilings"]:
    """Scramble the bits, one to one, by MurmurHash3's finaliser."""
    word += np.uint32(0x9E3779B9)  # Otherwise 0 would stay 0.
    word = (word ^ (word >> 16)) * np.uint32(0x85EBCA6B)
    word = (word ^ (word >> 13)) * np.uint32(0xC2B2AE35)
    return word ^ (word >> 16)
