"""Running in a model's own precision, whatever JAX's global flag."""

from collections.abc import Callable
from typing import Any, TypeVar

import jax
import numpy as np

from rljax.placement import transforming

T = TypeVar("T")


def in_precision(dtype: np.dtype, work: Callable[[], T], *arguments: Any) -> T:
    """Do `work` on concrete float64 `arguments` in float64. NumPy results keep that precision afterwards."""
    if dtype != np.float64 or transforming(arguments):
        return work()
    with jax.enable_x64(True):
        return jax.tree.map(np.asarray, work())


def stored(dtype: np.dtype, tree: T) -> T:
    """Copy arrays to where JAX reads them at no cost. On CPU, NumPy's view of that memory serves too."""
    return tree if transforming(tree) else in_precision(dtype, lambda: jax.device_put(tree))
