"""Features made from a table, a function, or other features."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from rljax import inputs
from rljax.config import as_pytree, check_count, check_function, check_name, real, static
from rljax.linear import precision
from rljax.linear.features.base import Features, check_array, entries
from rljax.linear.features.smooth import Fourier, Polynomial, RadialBasis
from rljax.linear.features.sparse import Aggregation, OneHot, Tiles, state_number, state_sizes
from rljax.linear.vectors import Dense, Vector, joined
from rljax.spaces import Spaces
from rljax.types import Obs


class Raw(Features):
    """The entries of the observation, as they are."""

    def vector(self, obs: Obs) -> Dense:
        return Dense(entries(obs))


class Motion(Features):
    """The pixels of frames stacked on the last axis, and how much each changed from frame to frame.

    A linear function of the frames alone is a sum of one term for each, so it cannot say that moving
    towards a place is better than moving away from it. The size of the change is not linear in them.
    """

    def vector(self, obs: Obs) -> Dense:
        if jnp.ndim(obs) < 2 or jnp.shape(obs)[-1] < 2:
            raise ValueError(f"Motion needs two or more frames on the last axis, but got {jnp.shape(obs)}.")
        return Dense(entries((obs, abs(jnp.diff(obs.astype(float))))))


def check_matrix(name: str, given: Any) -> Any:
    matrix = check_array(name, given, most_axes=2)
    if np.ndim(matrix) != 2:
        raise ValueError(f"{name} must be a matrix, but has shape {np.shape(matrix)}.")
    return matrix


class Lookup(Features):
    """Row s of a matrix Φ [S, k] for state s."""

    table: Any = real(check=check_matrix)

    def fill_in(self, space: Spaces) -> Features:
        state_sizes(self, space, len(self.table))
        return self

    def vector(self, obs: Obs) -> Dense:
        number, valid = state_number(self, obs, len(self.table))
        return Dense(jnp.where(valid, jnp.asarray(self.table)[number], jnp.nan))


class Function(Features):
    """Any function that JAX can trace, from one observation to its features."""

    function: Any = real(check=lambda name, function: as_pytree(check_function(name, function)))

    def vector(self, obs: Obs) -> Dense:
        try:
            return Dense(entries(precision.call(self.function, obs)))
        except jax.errors.TracerArrayConversionError as error:
            raise TypeError(
                "A function for features is traced by JAX. Write it with jax.numpy, not NumPy."
            ) from error


_BY_NAME = {
    kind.__name__: kind
    for kind in (Aggregation, Fourier, Motion, OneHot, Polynomial, RadialBasis, Raw, Tiles)
}


def check_features(name: str, given: Any) -> Features:
    """Take features, the name of a kind with its defaults, a function of one observation, or Φ [S, k]."""
    if isinstance(given, type):
        raise TypeError(f"{name} is the class {given.__name__}. Pass an instance: {given.__name__}().")
    if isinstance(given, Features):
        return given
    if isinstance(given, str):
        return _BY_NAME[check_name(name, given.replace("-", "").replace("_", ""), _BY_NAME)]()
    return Function(given) if callable(given) else Lookup(check_matrix(name, given))


class Joined(Features):
    """Several sets of features, end to end."""

    parts: Any = real(check=lambda name, parts: tuple(check_features(name, part) for part in parts))

    def fill_in(self, space: Spaces) -> Features:
        return self.replace(parts=[part.fill_in(space) for part in self.parts])

    def vector(self, obs: Obs) -> Vector:
        return joined([part.vector(obs) for part in self.parts])


class _Wrapper(Features):
    features: Features = real(check=check_features)

    def fill_in(self, space: Spaces) -> Features:
        return self.replace(features=self.features.fill_in(space))


class Projected(_Wrapper):
    """φ E, for a matrix E [k, width]: a learnt encoder, principal components or random directions."""

    projection: Any = real(check=check_matrix)

    def vector(self, obs: Obs) -> Dense:
        inner = self.features.vector(obs)
        if inner.size != len(self.projection):
            raise ValueError(
                f"projection has {len(self.projection)} rows, but there are {inner.size} features."
            )
        if isinstance(inner, Dense):
            return Dense(jnp.matmul(inner.values, self.projection, precision="highest"))
        return Dense(inner.dot(self.projection.T))


class PerAction(_Wrapper):
    """φ(s, a), of a pair (obs, action): φ(s) in the block of that action, and zeros in the others.

    In place of an action it takes their probabilities, and gives the expected features.
    """

    actions: int = static(check=check_count)

    def vector(self, obs: Obs) -> Vector:
        if not isinstance(obs, tuple) or len(obs) != 2 or jnp.shape(obs[1]) not in ((), (self.actions,)):
            raise ValueError(
                f"PerAction takes a pair: an observation, and an action or {self.actions} chances."
            )
        inner, action = self.features.vector(obs[0]), jnp.asarray(obs[1])
        if action.ndim:
            sound = (action >= 0).all() & (
                inputs.sums_to_one(1.0 * action.sum(), self.actions) | (action.sum() == 0)
            )
            return inner.in_blocks(jnp.where(sound, action, jnp.nan))
        valid = jnp.where(inputs.is_index(action, self.actions), 1.0, jnp.nan)
        return inner.in_block(action.astype(jnp.int32), self.actions).scaled(valid)
