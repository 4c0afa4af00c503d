"""What observations and actions look like. Spaces are static: they select the compiled program."""

import dataclasses
import math
from typing import Any, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Bool, Float, PyTree, Shaped

from rljax.config import check_count, is_traced


@dataclasses.dataclass(frozen=True)
class Discrete:
    """The integers 0 to n - 1."""

    n: int

    def __post_init__(self) -> None:
        vars(self)["n"] = check_count("n", self.n)

    @property
    def shape(self) -> tuple[int, ...]:
        return ()

    @property
    def dtype(self) -> np.dtype:
        return np.dtype(np.int32)


@dataclasses.dataclass(frozen=True, init=False)
class Box:
    """Arrays of one shape, between bounds that may be infinite.

    `binary` promises that every entry is exactly 0 or 1, so that replay can keep it in one bit.
    `usual` is a box that gives a policy its scale where the true bounds are not known until run time.
    """

    low: Float[np.ndarray, "*shape"] = dataclasses.field(compare=False)
    high: Float[np.ndarray, "*shape"] = dataclasses.field(compare=False)
    shape: tuple[int, ...]
    dtype: np.dtype
    binary: bool
    usual: "Box | None"
    _bounds: bytes = dataclasses.field(repr=False)  # Arrays do not compare or hash; their bytes do.

    def __init__(
        self,
        low: Any = -math.inf,
        high: Any = math.inf,
        shape: tuple[int, ...] | None = None,
        dtype: Any = np.float32,
        *,
        binary: bool = False,
        usual: "Box | None" = None,
    ) -> None:
        if is_traced((low, high)):
            raise TypeError(
                "A Box's bounds cannot be traced. Declare the parameter with rljax.config.static."
            )
        if shape is None:
            shape = np.broadcast_shapes(np.shape(low), np.shape(high))
        low, high = (np.broadcast_to(np.asarray(bound, np.float32), shape) for bound in (low, high))
        if not np.all(low <= high):
            raise ValueError(f"A Box needs low <= high, but got low={low} and high={high}.")
        dtype = jax.dtypes.canonicalize_dtype(dtype)
        vars(self).update(low=low, high=high, shape=low.shape, dtype=dtype, binary=binary)
        vars(self).update(usual=usual, _bounds=low.tobytes() + high.tobytes())

    def __repr__(self) -> str:
        return f"Box({self.low.min():g}, {self.high.max():g}, {self.shape}, {self.dtype})"

    @property
    def is_bounded(self) -> bool:
        """Whether each entry lies between two known, different bounds."""
        return bool(self._has_bounds().all())

    def _has_bounds(self) -> Bool[np.ndarray, "*shape"]:
        largest = np.finfo(np.float32).max  # Often written in place of infinity.
        return (self.low > -largest) & (self.high < largest) & (self.low < self.high)

    def centre_and_radius(self) -> tuple[Float[np.ndarray, "*shape"], Float[np.ndarray, "*shape"]]:
        """Return the map from [-1, 1] onto the box; it is the identity for entries that lack a bound."""
        if self.usual is not None:
            return self.usual.centre_and_radius()
        bounded = self._has_bounds()
        low, high = np.where(bounded, self.low, -1), np.where(bounded, self.high, 1)
        return low / 2 + high / 2, high / 2 - low / 2


Space = Discrete | Box
Spaces: TypeAlias = PyTree[Space]
"""One space, or a tuple or dictionary of them."""


def clip(space: Space, action: Shaped[Array, "..."]) -> Shaped[Array, "..."]:
    """Bring a continuous action within its bounds. A discrete one passes through."""
    return jnp.clip(action, space.low, space.high).astype(space.dtype) if isinstance(space, Box) else action


def conform(spaces: Spaces, value: PyTree[ArrayLike]) -> PyTree[Array]:
    """Give `value` its spaces' dtypes."""
    return jax.tree.map(lambda space, leaf: jnp.asarray(leaf).astype(space.dtype), spaces, value)


def batch_shape(spaces: Spaces, obs: PyTree[ArrayLike]) -> tuple[int, ...]:
    """Return the leading axes of a batch of observations, and refuse one of another shape."""

    def leading(space: Space, leaf: ArrayLike) -> tuple[int, ...]:
        shape = np.shape(leaf)
        split = len(shape) - len(space.shape)
        if split < 0 or shape[split:] != space.shape:
            raise ValueError(f"An observation must end in shape {space.shape}, but got shape {shape}.")
        return shape[:split]

    shapes: list[tuple[int, ...]] = []
    jax.tree.map(lambda space, leaf: shapes.append(leading(space, leaf)), spaces, obs)
    return np.broadcast_shapes(*shapes)


def compact(spaces: Spaces, obs: PyTree[Array]) -> PyTree[Array]:
    """Narrow observations for storage, without loss."""

    def narrow(space: Space, leaf: Array) -> Array:
        return jnp.asarray(leaf).astype(bool if isinstance(space, Box) and space.binary else space.dtype)

    return jax.tree.map(narrow, spaces, obs)


def zeros(spaces: Spaces, *batch: int) -> PyTree[Array]:
    return jax.tree.map(lambda space: jnp.zeros((*batch, *space.shape), space.dtype), spaces)


def out_of_range(spaces: Spaces, value: PyTree[Array]) -> bool | Bool[Array, "*batch"]:
    """Tell for each of a batch whether it holds an index that its `Discrete` space lacks."""
    outside: Any = False
    for space, leaf in zip(jax.tree.leaves(spaces), jax.tree.leaves(value), strict=True):
        if isinstance(space, Discrete):
            outside |= (leaf < 0) | (leaf >= space.n)
    return outside
