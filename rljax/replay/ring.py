"""A first-in, first-out memory with uniform sampling."""

import jax
import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, Bool, Int, PyTree

from rljax.config import check_count, is_traced
from rljax.keys import Seed, as_key, uniform_below
from rljax.replay.packing import Layout, Rows

MAX_CAPACITY = 2**30


class Ring(struct.PyTreeNode):
    """The latest `capacity` records. Adding and sampling take time that does not depend on the capacity.

    Keep a ring out of `cond` and `where`, which would copy it.
    """

    rows: Rows
    head: Int[Array, ""]
    size: Int[Array, ""]
    capacity: int = struct.field(pytree_node=False)
    layout: Layout = struct.field(pytree_node=False)

    @staticmethod
    def empty(example: PyTree[Array], capacity: int) -> "Ring":
        """Make room for `capacity` records with the shapes and dtypes of `example`."""
        capacity, layout = check_count("capacity", capacity, high=MAX_CAPACITY), Layout.of(example)
        return Ring(
            layout.blank(capacity), jnp.zeros((), jnp.int32), jnp.zeros((), jnp.int32), capacity, layout
        )

    def add(self, records: PyTree[Array]) -> "Ring":
        """Append a batch of records, overwriting the oldest."""
        new = self.layout.pack(records)
        added = len(next(iter(new.values())))
        if added > self.capacity:
            raise ValueError(f"Cannot add {added} records at once to a ring that holds {self.capacity}.")
        slots = self.next_slots(added)

        def write(rows: Array, new_rows: Array) -> Array:
            return rows.at[slots].set(new_rows, unique_indices=True, mode="promise_in_bounds")

        return self.replace(
            rows=jax.tree.map(write, self.rows, new),
            head=self._wrap(self.head + added),
            size=jnp.minimum(self.size + added, self.capacity),
        )

    def next_slots(self, n: int) -> Int[Array, " n"]:
        """Return where the next `n` records will go."""
        return self._wrap(self.head + jnp.arange(n, dtype=jnp.int32))

    def sample(self, key: Seed, batch_size: int) -> PyTree[Array]:
        """Draw records uniformly, with replacement, from those written."""
        return self.read(self.draw(key, batch_size))

    def draw(self, key: Seed, batch_size: int) -> Int[Array, " batch_size"]:
        """Draw the slots that `sample` reads."""
        if not is_traced(self.size) and int(self.size) == 0:
            raise ValueError("Cannot sample from an empty ring. Add records first.")
        bits = jax.random.bits(as_key(key), (check_count("batch_size", batch_size),), jnp.uint32)
        return jax.lax.optimization_barrier(uniform_below(bits, self.size))  # Or XLA redraws for each column.

    def read(self, slots: Int[Array, "*batch"]) -> PyTree[Array]:
        records = self.layout.gather(self.rows, slots.ravel())
        return jax.tree.map(lambda x: x.reshape(*slots.shape, *x.shape[1:]), records)

    def sequences(
        self, slots: Int[Array, " batch"], length: int, stride: int | Int[Array, " batch"] = 1
    ) -> tuple[Int[Array, "length batch"], Bool[Array, "length batch"]]:
        """Follow each slot with those written `stride` apart after it, and tell which of them exist yet.

        For records that come from several environments in turn, `stride` is the number of environments.
        """
        later = stride * jnp.arange(length, dtype=jnp.int32)[:, None]
        exists = later <= self._wrap(self.head - 1 - slots + self.capacity)
        return self._wrap(slots + jnp.where(exists, later, 0)), exists

    def _wrap(self, slots: Int[Array, "..."]) -> Int[Array, "..."]:
        return jnp.where(slots < self.capacity, slots, slots - self.capacity)
