"""Work along an array's first axis, which holds the arms. Any later axes hold independent runs.

Everything here is element-wise arithmetic on whole rows, which XLA vectorises across the runs. On CPU its own
reductions, cumulative sums and scatters take one run at a time, several times slower.
"""

import functools
import itertools
import math
from collections.abc import Callable
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Bool, Float, Int, Shaped

from rljax.bandits.dice import Dice
from rljax.kernels import stored

T = TypeVar("T")

_ROWS = 16  # A longer axis is worked through as a tree, so that the program does not grow with it.


def in_piles(rows: Shaped[Array, "rows *runs"], filler: ArrayLike) -> Shaped[Array, "piles height *runs"]:
    """Cut rows into at most `_ROWS` piles of one height, with as few fillers as there can be."""
    if len(rows) <= _ROWS:
        return rows[:, None]
    piles = min(range(_ROWS, _ROWS // 2 - 1, -1), key=lambda piles: -len(rows) % piles)
    padding = [(0, -len(rows) % piles)] + [(0, 0)] * (rows.ndim - 1)
    return jnp.pad(rows, padding, constant_values=filler).reshape(piles, -1, *rows.shape[1:])


def _fold(join: Callable[[Any, Any], Array], neutral: ArrayLike, rows: Array) -> Array:
    while len(rows) > _ROWS:
        rows = stored(functools.reduce(join, jnp.unstack(in_piles(rows, neutral))))
    return functools.reduce(join, jnp.unstack(rows))


def total(rows: Shaped[Array, "rows *runs"]) -> Shaped[Array, "*runs"]:
    return _fold(jnp.add, 0, rows)


def dot(a: Float[Array, "..."], b: Any, axis: int = 0) -> Float[Array, "..."]:
    """Return the sum of a * b along `axis`, without ever storing all the products."""
    b = jnp.expand_dims(b, range(a.ndim - b.ndim))
    length = a.shape[axis]

    def product(index: Any) -> Array:
        x, y = (jax.lax.dynamic_index_in_dim(array, index, axis, keepdims=False) for array in (a, b))
        return x * y

    if length <= _ROWS:
        return functools.reduce(jnp.add, map(product, range(length)))
    return jax.lax.fori_loop(1, length, lambda index, sums: sums + product(index), product(0), unroll=_ROWS)


def largest(rows: Float[Array, "rows *runs"]) -> Float[Array, "*runs"]:
    return stored(_fold(lambda a, b: jnp.where(b > a, b, a), -math.inf, rows))


def is_arm(arm: Int[Array, "*runs"], like: Shaped[Array, "arms ..."]) -> Bool[Array, "arms ..."]:
    return jax.lax.broadcasted_iota(jnp.int32, like.shape, 0) == arm


def read(table: T, arm: Int[Array, "*runs"]) -> T:
    """Return each run's row of every array in `table`. An array may have one column for all the runs."""

    def row(rows: Array) -> Array:
        if len(rows) > _ROWS:
            index = jnp.expand_dims(arm, range(rows.ndim - arm.ndim))
            return jnp.take_along_axis(rows, index, axis=0, mode="promise_in_bounds")[0]
        found, *others = rows
        for number, other in enumerate(others, start=1):
            found = jnp.where(arm == number, other, found)
        return found

    return stored(jax.tree.map(row, table))


def write(table: T, arm: Int[Array, "*runs"], new: T) -> T:
    """Replace each run's row of every array in `table`."""
    one_of_many = arm.size == 1 and len(jax.tree.leaves(table)[0]) > _ROWS
    return (_write_in_place if one_of_many else _write_by_mask)(table, arm, stored(new))


def _write_by_mask(table: T, arm: Array, new: T) -> T:
    return jax.tree.map(lambda rows, row: jnp.where(is_arm(arm, rows), row, rows), table, new)


@jax.custom_jvp
@jax.custom_batching.custom_vmap
def _write_in_place(table: T, arm: Array, new: T) -> T:
    """Touch one row only. Its own `vmap` would be a scatter, so transformations get the masked form."""
    index = arm.reshape(()).astype(jnp.uint32)
    return jax.tree.map(
        lambda rows, row: jax.lax.dynamic_update_index_in_dim(rows, row, index, 0), table, new
    )


@_write_in_place.fun.def_vmap  # type: ignore[attr-defined]
def _write_batch(size: int, batched: Any, *args: Any) -> tuple[Any, Any]:
    in_axes = jax.tree.map(lambda is_batched: 0 if is_batched else None, tuple(batched))
    tables = jax.vmap(_write_by_mask, in_axes)(*args)
    return tables, jax.tree.map(lambda _: True, tables)


_write_in_place.defjvp(functools.partial(jax.jvp, _write_by_mask))


def draw(weights: Float[Array, "arms *runs"], dice: Dice, depth: int = 0) -> Int[Array, "*runs"]:
    """Draw an arm in proportion to its weight, by inverting the cumulative sum. Weight 0 is never drawn."""
    if len(weights) > _ROWS:
        piles = in_piles(weights, 0)
        level = draw(stored(total(piles)), dice, depth + 1)
        pile = draw(read(jnp.swapaxes(piles, 0, 1), level), dice, depth)
        return stored(pile * piles.shape[1] + level)
    *running, whole = itertools.accumulate(weights)
    point = dice.fork(depth).uniform() * whole
    return stored(sum((reached <= point for reached in running), jnp.zeros(point.shape, jnp.int32)))


def is_best(scores: Float[Array, "arms *runs"]) -> Float[Array, "arms *runs"]:
    scores = stored(scores)  # Computed twice, a score might be rounded in two ways and miss its own maximum.
    return (scores == largest(scores)).astype(jnp.float32)


def best(scores: Float[Array, "arms *runs"], dice: Dice) -> Int[Array, "*runs"]:
    """Return an arm with the highest score, each such arm with the same chance."""
    return draw(is_best(scores), dice)


def first(flags: Bool[Array, "rows *runs"]) -> Int[Array, "*runs"]:
    """Return the first row that is true, or the number of rows if none is."""
    rows = jax.lax.broadcasted_iota(jnp.int32, flags.shape, 0)
    return stored(_fold(jnp.minimum, len(flags), jnp.where(flags, rows, len(flags))))
