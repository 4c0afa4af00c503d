"""What all features can do, and the checks of their settings."""

from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from rljax import inputs, spaces
from rljax.config import Settings, check_count, is_traced, real
from rljax.inputs import array_module
from rljax.kernels import stored
from rljax.linear import precision
from rljax.linear.vectors import Vector
from rljax.spaces import Discrete, Spaces
from rljax.types import Obs


class Features(Settings):
    """A map φ from one observation to k numbers, as a pytree. A subclass defines `vector`."""

    def vector(self, obs: Obs) -> Vector:
        raise NotImplementedError

    def fill_in(self, space: Spaces) -> "Features":
        return self

    def on(self, space: Any) -> "Features":
        """Take the bounds or sizes that were left out from an environment, a model or a space.

        Agents do so themselves.
        """
        if hasattr(space, "num_states"):
            space = Discrete(space.num_states)
        space = getattr(getattr(space, "spec", space), "observation_space", space)
        if not all(isinstance(part, Discrete | spaces.Box) for part in jax.tree.leaves(space)):
            raise TypeError(f"on takes a space, a model or what rljax.envs.make gives, but got {space!r}.")
        return self.fill_in(space)

    def __call__(self, obs: Obs) -> Float[Array, " k"]:
        """Return the features of one observation."""
        return self.matrix(jax.tree.map(lambda part: part[None], observations("obs", obs)))[0]

    def matrix(self, obs: Obs) -> Float[Array, "n k"]:
        """Return Φ, with a row for each of n observations."""
        dtype, obs = precision.of(obs), observations("obs", obs)
        if not all(part.ndim for part in jax.tree.leaves(obs)):
            raise ValueError("matrix takes a batch [n, ...]. For one observation, call the features.")
        matrix = precision.widest(lambda: _matrix(self, obs))
        if not is_traced(matrix):
            inputs.Checks().refuse(
                ~np.isfinite(matrix).all(1), lambda row: self.complaint(f"obs at row {row}", obs, row)
            )
        return precision.narrowed(dtype, matrix)

    def vectors(self, obs: Obs) -> Vector:
        """Apply `vector` to a batch [n, ...], which goes to the last axis."""
        # Without the hint, XLA may compute features that are used twice with the batch first.
        return stored(jax.vmap(self.vector, out_axes=-1)(obs).astype(float))

    def outline(self, obs: Obs) -> Vector:
        """Return the shapes of the vector for one of a batch, without computing it."""
        return precision.shapes(_first_vector, self, obs)

    def complaint(self, place: str, obs: Obs, row: int) -> str:
        given = jax.tree.map(lambda part: part[row].tolist() if part[row].size <= 8 else "...", obs)
        return f"{type(self).__name__} has no finite features for {place}, {given}. Is it in their range?"


def _first_vector(features: Features, obs: Obs) -> Vector:
    return features.vector(jax.tree.map(lambda part: part[0], obs))


@precision.jit
def _matrix(features: Features, obs: Obs) -> Float[Array, "n k"]:
    return features.vectors(obs).full().T


def observations(name: str, given: Any) -> Obs:
    """Take tuples and dictionaries as the parts of an observation, and anything else as an array."""
    if isinstance(given, tuple | dict):
        return jax.tree.map(
            lambda part: observations(name, part), given, is_leaf=lambda part: isinstance(part, list)
        )
    return inputs.numbers(name, given)


def entries(obs: Obs) -> Float[Array, " d"]:
    """Lay the parts of one observation end to end."""
    return jnp.concatenate([jnp.ravel(part).astype(float) for part in jax.tree.leaves(obs)])


def check_array(name: str, given: Any, *, most_axes: int = 1) -> Any:
    array = inputs.numbers(name, given)
    if array.ndim > most_axes or not array.size:
        raise ValueError(f"{name} must have some numbers on at most {most_axes} axes, but got {array.shape}.")
    if is_traced(array):
        return array
    inputs.Checks().refuse(
        ~np.isfinite(np.atleast_1d(array)).reshape(array.shape[0] if array.ndim else 1, -1).all(1),
        lambda row: f"{name} must be finite, but has {np.atleast_1d(array)[row]} at row {row}.",
    )
    return array.astype(np.float32 if array.dtype == np.float32 else float) if array.ndim else float(array)


def check_counts(name: str, given: Any) -> int | tuple[int, ...]:
    return (
        tuple(check_count(name, n) for n in np.ravel(given)) if np.ndim(given) else check_count(name, given)
    )


def for_each_entry(owner: Any, name: str, entries: int) -> Any:
    """Check that a setting is one number, or one for each entry of the observation."""
    value = getattr(owner, name)
    if np.shape(value) not in ((), (entries,)):
        raise ValueError(
            f"{type(owner).__name__} has {name} for {len(value)} entries, but the observation has {entries}."
        )
    return array_module(value).broadcast_to(value, (entries,))


class Bounded(Features, kw_only=True):
    """Features of a position within a box."""

    low: Any = real(None, check_array)
    """One number, or one for each entry of the observation; by default the space's own bound."""
    high: Any = real(None, check_array)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.low is None or self.high is None:
            return
        if np.ndim(self.low):
            for_each_entry(self, "high", len(self.low))
        if not is_traced((self.low, self.high)) and not np.all(self.low < self.high):
            raise ValueError(f"low must be below high, but got low={self.low} and high={self.high}.")

    def fill_in(self, space: Spaces) -> Self:
        bounds = [
            [[0], [max(part.n - 1, 1)]]
            if isinstance(part, Discrete)
            else [part.low.ravel(), part.high.ravel()]
            for part in jax.tree.leaves(space)
        ]
        found = dict(zip(("low", "high"), np.concatenate(bounds, 1, dtype=float), strict=True))
        missing = {name: bound for name, bound in found.items() if getattr(self, name) is None}
        for name, bound in missing.items():
            inputs.Checks().refuse(
                abs(bound) >= np.finfo(np.float32).max,  # Often written in place of infinity.
                f"Entry {{}} of the observation has no bound. Pass {name}=.".format,
            )
        return self.replace(**missing)

    def bounds(self, entries: int) -> tuple[Float[Array, " d"], Float[Array, " d"]]:
        if self.low is None or self.high is None:
            raise ValueError(
                f"{type(self).__name__} needs low and high. Pass them, or take them with .on(env)."
            )
        return for_each_entry(self, "low", entries), for_each_entry(self, "high", entries)

    def position(self, obs: Obs) -> Float[Array, " d"]:
        """Map the box onto [0, 1]. Beyond an edge counts as the edge."""
        x = entries(obs)
        low, high = self.bounds(len(x))
        return jnp.where(jnp.isfinite(x), jnp.clip((x - low) / (high - low), 0, 1), jnp.nan)
