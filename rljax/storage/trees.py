"""From a pytree to NumPy arrays named by their paths, and back."""

from typing import Any, TypeVar

import jax
import numpy as np

from rljax.storage.folders import Arrays, CheckpointError

T = TypeVar("T")


def to_arrays(tree: Any) -> Arrays:
    return {
        _name(path): np.asarray(jax.random.key_data(leaf) if _is_key(leaf) else leaf)
        for path, leaf in jax.tree.leaves_with_path(tree)
    }


def from_arrays(like: T, arrays: Arrays, batch: tuple[int, ...] = ()) -> T:
    """Fill the shapes `like`, to which the arrays may add the leading axes `batch`."""
    unused = dict(arrays)

    def fill(path: Any, leaf: Any) -> Any:
        due = jax.eval_shape(jax.random.key_data, leaf) if _is_key(leaf) else leaf
        array, shape = unused.pop(_name(path), None), (*batch, *due.shape)
        if array is None or (array.shape, array.dtype) != (shape, due.dtype):
            found = "missing" if array is None else f"{array.dtype}{list(array.shape)}"
            raise _misfit(f"{_name(path)} is {found}, where {due.dtype}{list(shape)} is due")
        return jax.random.wrap_key_data(array, dtype=leaf.dtype) if _is_key(leaf) else array

    tree = jax.tree.map_with_path(fill, like)
    if unused:
        raise _misfit(f"there is no place for {next(iter(unused))}")
    return tree


def under(prefix: str, arrays: Arrays) -> Arrays:
    """Return the arrays of one branch, named as if it were the whole tree."""
    return {
        name[len(prefix) + 1 :]: array
        for name, array in arrays.items()
        if f"{name}/".startswith(f"{prefix}/")
    }


def within(prefix: str, arrays: Arrays) -> Arrays:
    """The inverse of `under`."""
    return {f"{prefix}/{name}": array for name, array in arrays.items()}


def _name(path: Any) -> str:
    return jax.tree_util.keystr(path, simple=True, separator="/")


def _is_key(leaf: Any) -> bool:
    return hasattr(leaf, "dtype") and jax.dtypes.issubdtype(leaf.dtype, jax.dtypes.prng_key)


def _misfit(how: str) -> CheckpointError:
    return CheckpointError(f"The saved arrays do not fit this agent and environment: {how}.")
