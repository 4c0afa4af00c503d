"""Comparing pytrees."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np


def require(holds: Any, promise: str) -> None:
    if not holds:
        raise AssertionError(f"Broken promise: {promise}.")


def types(tree: Any) -> Any:
    return jax.tree.map(lambda leaf: (jnp.shape(leaf), jnp.result_type(leaf)), tree)


def differences(left: Any, right: Any, tolerance: float = 0.0) -> list[str]:
    """Name the leaves that differ by more than `tolerance` times their size."""

    def numbers(leaf: Any) -> np.ndarray:
        is_key = jnp.issubdtype(jnp.result_type(leaf), jax.dtypes.prng_key)
        return np.nan_to_num(
            np.asarray(jax.random.key_data(leaf) if is_key else leaf, np.float64), posinf=1e30, neginf=-1e30
        )

    found = []
    for (path, a), b in zip(jax.tree.leaves_with_path(left), jax.tree.leaves(right), strict=True):
        a, b = numbers(a), numbers(b)
        if a.shape != b.shape or np.linalg.norm(a - b) > tolerance * (1 + np.linalg.norm(a)):
            found.append(jax.tree_util.keystr(path) or "the value")
    return found


def require_same(left: Any, right: Any, promise: str, tolerance: float = 0.0) -> None:
    found = differences(left, right, tolerance)
    require(not found, f"{promise}, but these differ: {', '.join(found[:3])}")
