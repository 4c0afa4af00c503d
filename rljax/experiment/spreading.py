"""`vmap` on every core."""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Int

from rljax import placement

T = TypeVar("T")


def spread(function: Callable[..., T]) -> Callable[..., T]:
    """Return `jax.jit(jax.vmap(function))`, but with a share of the batch on each CPU core.

    XLA keeps a program of small operations on one core. Each core takes its share in pieces that fit the
    cache. On an accelerator, or under a JAX transformation, the batch stays whole.
    """
    batched = jax.jit(jax.vmap(function))

    @placement.jit
    def share(batches: Any, members: Int[Array, " width"]) -> T:
        """Slicing the batches beforehand would copy a whole share through memory."""

        def piece(members: Int[Array, " piece"]) -> T:
            cut = partial(jax.lax.dynamic_slice_in_dim, start_index=members[0], slice_size=len(members))
            return batched(*jax.tree.map(cut, batches))

        return placement.in_pieces(piece, members, placement.piece_width(batches))

    def call(*batches: Any) -> T:
        sizes = {np.shape(leaf)[:1] for leaf in jax.tree.leaves(batches)}
        if len(sizes) != 1 or () in sizes:
            raise ValueError(
                f"All arguments must be arrays with one leading axis, but they have {sorted(sizes)}."
            )
        ((size,),) = sizes
        if placement.transforming() or min(size, placement.workers()) <= 1:
            return batched(*batches)
        width, batches = -(-size // placement.workers()), jax.device_put(batches)

        def work(first: int, _: Any) -> T:
            start = min(first, size - width)  # The last share overlaps, so that one program serves all.
            results = share(batches, np.arange(start, start + width, dtype=np.int32))
            return jax.block_until_ready(
                jax.tree.map(lambda leaf: leaf[first - start :], results) if first > start else results
            )

        shares = placement.run_groups(work, range(0, size, width), placement.workers())
        return jax.tree.map(lambda *parts: jnp.concatenate(parts), *shares)

    return call
