"""Running in a model's own precision, whatever JAX's global flag."""

from collections.abc import Callable
from typing import Any, TypeVar

import jax
import numpy as np

from rljax.config import is_traced
from rljax.placement import transforming

T = TypeVar("T")

_ALIGNMENT = 64  # Bytes. XLA copies, at every call, an array that starts anywhere else.


def in_precision(dtype: np.dtype, work: Callable[..., T], *arguments: Any) -> T:
    """Do a plain call's `work` on a float64 model in float64. NumPy results then keep that precision."""
    if dtype != np.float64 or transforming():
        return work(*arguments)
    with jax.enable_x64(True):
        return jax.tree.map(lambda leaf: np.asarray(leaf)[()], work(*views(arguments)))


def views(tree: T) -> T:
    """Give each NumPy array a new identity.

    JAX remembers how it converted one, by identity, for as long as a program holds the result. It does not
    remember the precision, so an array that is used in both crashes or is silently rounded.
    """
    return jax.tree.map(lambda leaf: leaf.view() if isinstance(leaf, np.ndarray) else leaf, tree)


def copied(dtype: np.dtype, tree: T) -> T:
    """Copy arrays, so that the caller's may change, to where JAX reads them without another copy.

    A float64 model stays in NumPy, where arithmetic keeps its precision whatever JAX's flag.
    """
    tree = jax.tree.map(lambda leaf: leaf if is_traced(leaf) else _aligned_copy(np.asarray(leaf)), tree)
    return tree if dtype == np.float64 or transforming() else jax.device_put(tree)


def _aligned_copy(array: np.ndarray) -> np.ndarray:
    memory = np.empty(array.nbytes + _ALIGNMENT, np.uint8)
    copy = np.ndarray(array.shape, array.dtype, memory, -memory.ctypes.data % _ALIGNMENT)
    copy[...] = array
    copy.flags.writeable = False
    return copy
