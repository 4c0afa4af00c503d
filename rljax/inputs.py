"""Taking in arrays as people give them, and naming the entry of whatever is wrong.

Values are checked when they are concrete, and shapes always.
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, PyTree

from rljax.config import INT32_MAX, is_traced
from rljax.spaces import Space, Spaces, conform, out_of_range

_SLACK = 1e-5  # How far a row of probabilities may be from summing to 1.


class Checks:
    """Raises at a concrete fault. Nothing can be raised at a traced one, so `spoil` turns results to NaN."""

    def __init__(self) -> None:
        self._traced: list[Bool[Array, ""]] = []

    def refuse(self, wrong: Any, complaint: Callable[..., str]) -> None:
        """`wrong` is [S] or [A, S]. `complaint` gets the first state at fault, then its action."""
        if is_traced(wrong):
            self._traced.append(wrong.any())
        elif wrong.any():
            raise ValueError(complaint(*np.unravel_index(wrong.T.argmax(), wrong.T.shape)))

    def spoil(self, numbers: Any) -> Any:
        return numbers * jnp.where(jnp.stack(self._traced).any(), jnp.nan, 1) if self._traced else numbers


def array_module(*arrays: Any) -> Any:
    return jnp if is_traced(arrays) else np


def on_host(tree: Any) -> Any:
    """Turn concrete leaves into NumPy arrays, which stay concrete inside `jit`."""
    return jax.tree.map(lambda leaf: leaf if is_traced(leaf) else np.asarray(leaf), tree)


def numbers(name: str, given: Any, advice: str = "") -> Any:
    """Return a NumPy array, which can be checked even inside `jit`; or a JAX one if any of it is traced."""
    try:
        array = array_module(given).asarray(given)
    except ValueError:
        raise ValueError(f"{name} has rows of different lengths. {advice}".strip()) from None
    if array.dtype.kind not in "biuf" and not jnp.issubdtype(array.dtype, jnp.floating):
        raise TypeError(f"{name} must hold numbers, but holds {array.dtype.name}. {advice}".strip())
    return array


def shaped(name: str, given: Any, **shapes: tuple[int, ...]) -> Any:
    """Check for one of several shapes, which the keywords spell out: `S_A=(3, 2)`."""
    array = numbers(name, given)
    if array.shape not in shapes.values():
        options = " or ".join(f"[{axes.replace('_', ', ')}] = {shape}" for axes, shape in shapes.items())
        raise ValueError(f"{name} must have shape {options}, but got {array.shape}.")
    return array


def flags(name: str, array: Any) -> Any:
    if not is_traced(array) and array.dtype != bool and not np.isin(array, (0, 1)).all():
        raise ValueError(f"{name} must hold True or False, but holds {array[~np.isin(array, (0, 1))][0]}.")
    return array.astype(bool, copy=False)


def is_index(array: Any, count: int) -> Any:
    inside = (array >= 0) & (array < count)
    return inside if array.dtype.kind in "iub" else inside & (array == array_module(array).floor(array))


def indices(name: str, column: Any) -> np.ndarray:
    if is_traced(column):
        raise TypeError(f"{name} decides the model's shape, so it cannot be traced. Use MDP.from_sparse.")
    Checks().refuse(
        ~is_index(column, INT32_MAX),
        lambda row: (
            f"{name} must be a whole number from 0 to {INT32_MAX - 1:,}, but row {row} has {column[row]}."
        ),
    )
    return column.astype(np.int64, copy=False)


def precision(*given: Any) -> np.dtype:
    """Choose float32 if that is all that the float arrays have. Lists and integers go along with them."""
    dtypes = [getattr(part, "dtype", None) for part in given if not np.isscalar(part)]
    sizes = [
        dtype.itemsize
        for dtype in dtypes
        if isinstance(dtype, np.dtype) and jnp.issubdtype(dtype, jnp.floating)
    ]
    dtype = np.dtype(np.float32 if sizes and max(sizes) <= 4 else np.float64)
    return jax.dtypes.canonicalize_dtype(dtype) if is_traced(given) else dtype


def sums_to_one(totals: Any, terms: Any) -> Any:
    return abs(totals - 1) <= _SLACK + terms * float(jnp.finfo(totals.dtype).eps) / 2


def divisor(totals: Any) -> Any:
    """Return what makes rounded rows sum to 1. It is no part of the model, so no gradient passes."""
    totals = array_module(totals).where(totals > 0, totals, 1)
    return jax.lax.stop_gradient(totals) if is_traced(totals) else totals


def distribution(name: str, given: Any, states: int, dtype: np.dtype, checks: Checks) -> Any:
    """Return chances [S] from chances, or from one state's index."""
    array = numbers(name, given)
    if array.ndim == 0:
        checks.refuse(~is_index(array, states), lambda: f"{name} must be below {states}, but got {given}.")
        return (array == np.arange(states)).astype(dtype)
    chances = shaped(name, array, S=(states,)).astype(dtype)
    checks.refuse(~(chances >= 0), lambda s: f"{name} gives state {s} the probability {chances[s]}.")
    total = chances.sum()
    checks.refuse(~sums_to_one(total, 0), lambda: f"{name} must sum to 1, but sums to {total:.7g}.")
    return chances / divisor(total)


def observation(spaces: Spaces, obs: Any) -> PyTree[Array]:
    """Give a user's observation its spaces' dtypes, unless that would change it."""

    def check(space: Space, given: Any) -> Array:
        if not is_traced(given) and space.dtype.kind != "f":
            value = np.asarray(given)
            if np.any(value.astype(space.dtype) != value) or np.any(out_of_range(space, value)):
                raise ValueError(f"obs must lie in {space}, but got {value}.")
        return conform(space, given)

    return jax.tree.map(check, spaces, obs)
