"""Taking a `vmap` in pieces that fit the processor's cache."""

from collections.abc import Callable
from typing import Any, TypeVar

import jax
import jax.numpy as jnp

from rljax.placement.compiling import on_cpu
from rljax.placement.memory import bytes_in
from rljax.placement.threads import group_width

T = TypeVar("T")

_PIECE_BYTES = 2**22


def piece_width(batch: Any) -> int:
    """Count the members of a batch that fit the cache together."""
    return len(jax.tree.leaves(batch)[0]) * _PIECE_BYTES // max(bytes_in(batch), 1)


def in_cache(function: Callable[..., T]) -> Callable[..., T]:
    """For work that reads its arguments many times: on CPU, `vmap` finishes one piece of a batch at a time.

    Otherwise every pass would fetch the whole batch from memory, and a loop would go on until the slowest
    member ended. The result has no reverse-mode derivative.
    """
    if not on_cpu():
        return function
    one = jax.jit(function)  # So that every use shares a trace.
    whole = jax.custom_batching.custom_vmap(one)

    @whole.def_vmap
    def piece_by_piece(_: int, batched: list[Any], *arguments: Any) -> tuple[T, Any]:
        flags, (leaves, structure) = jax.tree.leaves(batched), jax.tree.flatten(arguments)
        own = {position: leaf for position, leaf in enumerate(leaves) if flags[position]}

        def member(own: dict[int, Any]) -> T:
            return one(*jax.tree.unflatten(structure, [own.get(*numbered) for numbered in enumerate(leaves)]))

        results = in_pieces(jax.vmap(member), own, piece_width(own))
        return results, jax.tree.map(lambda _: True, results)

    return whole


def in_pieces(work: Callable[[Any], T], batch: Any, widest: int) -> T:
    """Give `work` equal pieces of a batch, one after another, and join its results.

    The last piece overlaps the one before, where `lax.map` would compile a second program for it.
    """
    size, widest = len(jax.tree.leaves(batch)[0]), max(widest, 1)
    if size <= widest:
        return work(batch)
    width = group_width(size, widest, 1)

    @jax.jit  # So that asking for its shapes and calling it share one trace.
    def piece(first: Any) -> T:
        return work(jax.tree.map(lambda x: jax.lax.dynamic_slice_in_dim(x, first, width), batch))

    def add_piece(number: Any, results: T) -> T:
        def place(old: Any, new: Any) -> Any:
            return jax.lax.dynamic_update_slice_in_dim(old, new, number * width, 0)

        return jax.tree.map(place, results, piece(number * width))

    start, pieces = jnp.int32(0), jnp.int32(-(-size // width))
    blank = jax.tree.map(lambda x: jnp.zeros((size, *x.shape[1:]), x.dtype), piece.eval_shape(start))
    return jax.lax.fori_loop(start, pieces, add_piece, blank)
