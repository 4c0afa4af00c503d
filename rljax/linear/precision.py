"""Which precision the solvers work in, and which they answer in."""

from collections.abc import Callable
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np

from rljax.dp import inputs
from rljax.dp.precision import in_precision
from rljax.placement import transforming

T = TypeVar("T")


def of(*given: Any) -> np.dtype:
    """Choose the precision of the answer by planning's rule: float32 if that is all that was given."""
    dtype = inputs.precision(*jax.tree.leaves(given, lambda part: isinstance(part, list)))
    return jax.dtypes.canonicalize_dtype(dtype) if transforming() else dtype


def widest(work: Callable[[], T]) -> T:
    """Do `work` with `float` meaning float64. Under a transformation it means what the caller has it mean."""
    with jax.default_matmul_precision("highest"):  # An accelerator would otherwise round the factors.
        return in_precision(np.dtype(np.float64), work)


def narrowed(dtype: np.dtype, tree: T) -> T:
    """Give the floats of `tree` an answer's precision. Only NumPy keeps float64 whatever JAX's flag."""

    def narrow(leaf: Any) -> Any:
        return jnp.asarray(leaf.astype(dtype)) if leaf.dtype.kind == "f" else leaf

    return tree if dtype == np.float64 else jax.tree.map(narrow, tree)
