"""Where each action leads: a dense array, or a table of successors.

Inside this package states are the last axis, so an array over state-action pairs is [A, S]. An array
over *entries* has one number for each transition, laid out like `weights`. What builds a model works
on NumPy arrays too, so that a concrete model is checked before anything compiles.
"""

from functools import partial
from typing import Any, Literal, Self

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jaxtyping import Array, Float, Int, Shaped

from rljax.config import is_traced
from rljax.inputs import array_module

Entries = Shaped[Array, "..."]
Pairs = Shaped[Array, "A S"]
States = Shaped[Array, " S"]
Fold = Literal["sum", "max", "min"]

_UNROLL = 8  # XLA fuses a written-out sum with its gathers. Its own reduction is 2 to 10 times slower.


class Dense(struct.PyTreeNode):
    weights: Float[Array, "S A S"]
    totals: Float[Array, "A S"] | None = None
    """What each row is still to be divided by. Dividing a traced array would cost more than solving it."""

    band = None

    @property
    def shape(self) -> tuple[int, ...]:
        return self.weights.shape[1::-1]

    def expect(self, values: States) -> Pairs:
        """Weigh and add the values of each pair's successors."""
        rows = self.weights.reshape(-1, len(values))
        # A GPU would otherwise multiply with ten bits.
        sums = jnp.dot(rows, values, precision="highest").reshape(len(values), -1).T
        return sums if self.totals is None else sums / self.totals

    def divided(self, totals: Pairs) -> Self:
        return self.replace(totals=totals)

    def chances(self, weights: Entries) -> Entries:
        return weights if self.totals is None else weights / self.of_pair(self.totals)

    def of_pair(self, numbers: Pairs) -> Entries:
        return numbers.T[..., None]

    def of_successor(self, numbers: States) -> Entries:
        return numbers

    def by_pair(self, fold: Fold, entries: Entries) -> Pairs:
        return getattr(entries, fold)(-1).T

    def by_successor(self, fold: Fold, entries: Entries) -> States:
        return getattr(entries, fold)((0, 1))

    def follow(self, action: Int[Array, " S"]) -> Self:
        """Keep one action in each state."""
        states = jnp.arange(len(action))
        totals = None if self.totals is None else _take(self.totals, (action, states))[None]
        return self.replace(weights=_take(self.weights, (states, action))[:, None], totals=totals)

    def mix(self, policy: Float[Array, "A S"]) -> Self:
        """Merge each state's actions into one."""
        shares = policy if self.totals is None else policy / self.totals
        mixed = jnp.einsum("as,sat->st", shares, self.weights, precision="highest")
        return self.replace(weights=mixed[:, None], totals=None)


class Sparse(struct.PyTreeNode):
    """Columns of K successors. Column `a * S + s` is a pair's own; one with more has spare columns too."""

    weights: Float[Array, "K columns"]
    successors: Int[Array, "K columns"]
    owners: Int[Array, " spare"]
    """The pair that each spare column belongs to."""
    shape: tuple[int, int] = struct.field(pytree_node=False)
    """The numbers of actions and of states."""
    band: int | None = struct.field(pytree_node=False, default=None)
    """In a long and narrow model, such as a queue, the most that a transition changes the state's index."""

    @property
    def pairs(self) -> int:
        return self.shape[0] * self.shape[1]

    def expect(self, values: States) -> Pairs:
        def totals(start: int, stop: int) -> Array:
            def add(k: Array, total: Array) -> Array:
                row = partial(jax.lax.dynamic_slice, allow_negative_indices=False)
                weights, successors = (
                    row(table, (k, start), (1, stop - start))[0] for table in (self.weights, self.successors)
                )
                return total + weights * _take(values, successors)

            return jax.lax.fori_loop(0, width, add, jnp.zeros(stop - start, values.dtype), unroll=_UNROLL)

        width, columns = self.weights.shape
        own = totals(0, self.pairs)
        if len(self.owners):
            own = _scatter("sum", own, self.owners, totals(self.pairs, columns))
        return own.reshape(self.shape)

    def divided(self, totals: Pairs) -> Self:
        return self.replace(weights=self.weights / self.of_pair(totals))

    def chances(self, weights: Entries) -> Entries:
        return weights

    def of_pair(self, numbers: Pairs) -> Entries:
        xp = array_module(numbers, self.owners)
        own = xp.ravel(numbers)
        return xp.concatenate([own, own[self.owners]]) if len(self.owners) else own

    def of_successor(self, numbers: States) -> Entries:
        return array_module(numbers, self.successors).asarray(numbers)[self.successors]

    def by_pair(self, fold: Fold, entries: Entries) -> Pairs:
        columns = getattr(entries, fold)(0)
        if len(self.owners):
            columns = _scatter(fold, columns[: self.pairs], self.owners, columns[self.pairs :])
        return columns.reshape(self.shape)

    def by_successor(self, fold: Fold, entries: Entries) -> States:
        return _scatter(fold, np.zeros(self.shape[1], entries.dtype), self.successors, entries)

    def follow(self, action: Int[Array, " S"]) -> "Sparse":
        states, spare = self.shape[1], jnp.arange(len(self.owners), dtype=jnp.int32)
        columns = jnp.concatenate([action * states + jnp.arange(states, dtype=jnp.int32), self.pairs + spare])
        owners = self.owners % states
        used = jnp.concatenate([jnp.ones(states, bool), action[owners] == self.owners // states])
        # A gather along one axis of a table would transpose it.
        place = jnp.arange(len(self.weights), dtype=jnp.int32)[:, None] * self.weights.shape[1] + columns
        weights, successors = _take(self.weights.ravel(), place), _take(self.successors.ravel(), place)
        return Sparse(jnp.where(used, weights, 0), successors, owners, (1, states), self.band)

    def mix(self, policy: Float[Array, "A S"]) -> "Sparse":
        states, weights = self.shape[1], self.weights * self.of_pair(policy)
        if not len(self.owners):
            weights, successors = weights.reshape(-1, states), self.successors.reshape(-1, states)
            return Sparse(weights, successors, self.owners, (1, states), self.band)
        owners = jnp.concatenate([jnp.arange(states, self.pairs, dtype=jnp.int32), self.owners]) % states
        return Sparse(weights, self.successors, owners, (1, states), self.band)


Transitions = Dense | Sparse


def _take(array: Array, index: Any) -> Array:
    """Index without the checks that building the model has already made."""
    return jnp.asarray(array).at[index].get(mode="promise_in_bounds", wrap_negative_indices=False)


def _scatter(fold: Fold, target: Any, index: Array, numbers: Array) -> Array:
    if is_traced((target, index, numbers)):
        return getattr(jnp.asarray(target).at[index], "add" if fold == "sum" else fold)(numbers)
    {"sum": np.add, "max": np.maximum, "min": np.minimum}[fold].at(target, index, numbers)
    return target
