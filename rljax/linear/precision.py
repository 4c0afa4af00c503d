"""Which precision the solvers work in, and which they answer in."""

import contextlib
from collections.abc import Callable
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np

from rljax import inputs
from rljax.dp.precision import in_precision, views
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


def shapes(function: Callable[..., T], *arguments: Any) -> T:
    """`jax.eval_shape`, in the precision of `widest`."""
    with contextlib.nullcontext() if transforming() else jax.enable_x64(True):
        return jax.eval_shape(function, *views(arguments))


def narrowed(dtype: np.dtype, tree: T) -> T:
    """Give the floats of `tree` an answer's precision. Only NumPy keeps float64 whatever JAX's flag."""

    def narrow(leaf: Any) -> Any:
        return jnp.asarray(leaf.astype(dtype)) if leaf.dtype.kind == "f" else leaf

    return tree if dtype == np.float64 else jax.tree.map(narrow, tree)


def jit(function: Callable[..., T], **options: Any) -> Callable[..., T]:
    """`jax.jit`, which is given fresh views of any NumPy arrays."""
    compiled = jax.jit(function, **options)
    return lambda *arguments: compiled(*views(arguments))


def call(function: Callable[[Any], Any], argument: Any) -> Any:
    """Call a caller's function, and keep only copies of the NumPy arrays that it closes over; see `views`.

    If a float32 program of the caller's already holds such an array, the function sees it rounded.
    """
    if jnp.result_type(float) == jnp.float32:
        return function(argument)
    program, shapes = jax.make_jaxpr(lambda given: function(given), return_shape=True)(argument)
    consts = [const if isinstance(const, jax.Array) else np.array(const) for const in program.consts]
    results = jax.core.eval_jaxpr(program.jaxpr, consts, *jax.tree.leaves(argument))
    return jax.tree.unflatten(jax.tree.structure(shapes), results)
