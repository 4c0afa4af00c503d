"""Epochs of shuffled minibatches over one block."""

from collections.abc import Callable
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
from jaxtyping import Array, Int, Key, PyTree

from rljax.replay.packing import Layout

Carry = TypeVar("Carry")


def scan(
    update: Callable[[Carry, Any], tuple[Carry, Any]],
    carry: Carry,
    key: Key[Array, ""],
    block: PyTree[Array],
    epochs: int,
    minibatches: int,
) -> tuple[Carry, Any]:
    """Scan `update` over minibatches. Each epoch uses every sample of `block` [unroll, num_envs] once."""
    samples = jax.tree.map(lambda x: jax.lax.collapse(x, 0, 2), block)
    layout = Layout.of(jax.tree.map(lambda x: x[0], samples))
    rows = layout.pack(samples)
    order = permutations(key, epochs, len(jax.tree.leaves(samples)[0]))

    def step(carry: Carry, chosen: Int[Array, " batch"]) -> tuple[Carry, Any]:
        return update(carry, layout.gather(rows, chosen))

    return jax.lax.scan(step, carry, order.reshape(epochs * minibatches, -1))


def permutations(key: Key[Array, ""], count: int, size: int) -> Int[Array, "count size"]:
    return jax.random.permutation(key, jnp.broadcast_to(jnp.arange(size), (count, size)), axis=1, independent=True)
