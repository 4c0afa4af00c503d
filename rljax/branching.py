"""Branches and loops on a run's own data that stay cheap under `vmap`.

Given a batched condition, `lax.cond` runs both branches, and `lax.while_loop` selects between two copies
of its whole carry at every turn. These ask instead whether any member of the batch needs the work.
"""

from collections.abc import Callable
from functools import partial
from typing import TypeVar

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Int

T = TypeVar("T")


@jax.custom_batching.custom_vmap
def _most(count: Int[Array, ""]) -> Int[Array, ""]:
    return count


_most.def_vmap(lambda _size, _batched, counts: (_most(counts.max()), False))


def when(needed: Bool[Array, ""], work: Callable[[T], T], value: T) -> T:
    """Return `work(value)` if it is `needed`, and otherwise `value`."""

    def do(value: T) -> T:
        return jax.tree.map(partial(jnp.where, needed), work(value), value)

    return jax.lax.cond(_most(jnp.int32(needed)) > 0, do, lambda value: value, value)


def repeat(count: Int[Array, ""], body: Callable[[Int[Array, ""], Bool[Array, ""], T], T], value: T) -> T:
    """Call `body(turn, due, value)` at least `count` times. It must change nothing where `due` is false."""
    count = jnp.int32(count)
    return jax.lax.fori_loop(
        jnp.int32(0), _most(count), lambda turn, value: body(turn, turn < count, value), value
    )
