"""Epochs of shuffled minibatches over one block."""

from collections.abc import Callable
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Int, Key, PyTree

from rljax.keys import uniform_below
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
    order = shuffle(key, epochs, minibatches, len(jax.tree.leaves(samples)[0]) // minibatches)

    def step(carry: Carry, chosen: Int[Array, " batch"]) -> tuple[Carry, Any]:
        return update(carry, layout.gather(rows, chosen))

    return jax.lax.scan(step, carry, order.reshape(epochs * minibatches, -1))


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
