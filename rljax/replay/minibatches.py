"""Going through one block: in epochs of shuffled minibatches, or in order."""

from collections.abc import Callable
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Int, Key, PyTree

from rljax.keys import uniform_below
from rljax.replay.packing import Layout
from rljax.types import Memory

Carry = TypeVar("Carry")

_CHUNK_ENTRIES = 2**16


def scan(
    update: Callable[[Carry, Any, Memory], tuple[Carry, Any]],
    carry: Carry,
    key: Key[Array, ""],
    block: PyTree[Array],
    epochs: int,
    minibatches: int,
    memory: Memory = None,
) -> tuple[Carry, Any]:
    """Scan `update(carry, batch, memory)` over minibatches. An epoch uses all of `block` [T, N] once.

    Given the `memory` at the block's start, a batch is some environments' whole sequences [T, n], and
    comes with their rows of it. Otherwise a batch is loose samples [n].
    """
    if memory is None:
        samples = jax.tree.map(lambda x: jax.lax.collapse(x, 0, 2), block), None
    else:
        samples = _swap_axes(block), memory
    layout = Layout.of(jax.tree.map(lambda x: x[0], samples))
    rows = layout.pack(samples)
    order = shuffle(key, epochs, minibatches, len(jax.tree.leaves(samples)[0]) // minibatches)

    def step(carry: Carry, chosen: Int[Array, " batch"]) -> tuple[Carry, Any]:
        batch, their_memory = layout.gather(rows, chosen)
        return update(carry, batch if memory is None else _swap_axes(batch), their_memory)

    return jax.lax.scan(step, carry, order.reshape(epochs * minibatches, -1))


def in_chunks(function: Callable[..., Any], *blocks: PyTree[Array]) -> Any:
    """Apply a function to blocks [T, N] a few steps at a time, so that its work space stays in the cache."""
    leaves = jax.tree.leaves(blocks)
    steps, entries = len(leaves[0]), sum(leaf.size for leaf in leaves)
    chunks = next((n for n in range(1, steps) if steps % n == 0 and entries <= n * _CHUNK_ENTRIES), steps)
    if chunks == 1:
        return function(*blocks)
    parts = jax.tree.map(lambda x: x.reshape(chunks, -1, *x.shape[1:]), blocks)
    return jax.tree.map(lambda x: jax.lax.collapse(x, 0, 2), jax.lax.map(lambda part: function(*part), parts))


def _swap_axes(block: PyTree[Array]) -> PyTree[Array]:
    return jax.tree.map(lambda x: x.swapaxes(0, 1), block)


def check_divides(minibatches: int, num_envs: int, unroll: int, *, recurrent: bool) -> None:
    if recurrent and num_envs % minibatches:
        raise ValueError(
            f"A recurrent agent learns from whole sequences, so minibatches must divide num_envs = "
            f"{num_envs}, but is {minibatches}."
        )
    if (block := num_envs * unroll) % minibatches:
        raise ValueError(f"minibatches must divide num_envs * unroll = {block}, but is {minibatches}.")


def shuffle(
    key: Key[Array, ""], epochs: int, minibatches: int, size: int
) -> Int[Array, "epochs minibatches size"]:
    """Deal the numbers below `minibatches * size` into minibatches, afresh for each epoch.

    Sorting random keys would take a tenth of PPO's time on CPU. This is a Feistel network instead: it
    rotates each column of the grid by a random amount, then each row, then each column again.
    """
    lengths = np.repeat([minibatches, size, minibatches], [size, minibatches, size])
    turns = uniform_below(jax.random.bits(key, (epochs, len(lengths)), jnp.uint32), lengths)

    def deal(turns: Array) -> Array:
        first, middle, last = jnp.split(turns, [size, size + minibatches])
        row, column = jnp.indices((minibatches, size), jnp.int32)
        row = (row + first) % minibatches
        column = (column + middle[row]) % size
        return (row + last[column]) % minibatches * size + column

    return jax.vmap(deal)(jax.lax.optimization_barrier(turns))  # Or XLA redraws them for each use.
