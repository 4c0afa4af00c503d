"""The equations of action values, with one block of features for each action.

A row's features φ(s, a) are zero outside its action's block. So the rows are sorted into chunks of one
action each, and a chunk adds to one band of the matrix: a policy costs n k² A, and not n k² A².
"""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
from flax import struct
from jax.scipy.linalg import block_diag
from jaxtyping import Array, Bool, Float, Int

from rljax.config import Real
from rljax.linear import equations
from rljax.linear.equations import Equations
from rljax.linear.features import Features
from rljax.linear.log import Log, chunk_length
from rljax.linear.regression import successors
from rljax.linear.vectors import Dense, Vector, add_outer
from rljax.placement import on_cpu

T = TypeVar("T")

NextChances = Float[Array, "chunks A length"]
"""A policy, as far as the log can tell: the chance of each action in each row's next state."""

_CPU_ROWS = 512  # A small product of more is handed to other threads, which costs more than it saves.
_KEPT_ENTRIES = 2**24  # Features that take no more room than this are computed once, not at every pass.


class Chunk(NamedTuple):
    """Rows that took the same action."""

    action: Int[Array, ""]
    z: Vector
    """φ(s), weighted, and whitened if need be."""
    here: Vector
    """φ(s)."""
    there: Vector
    """φ(s'), and zeros after termination or in padding."""
    rewards: Dense
    weights: Float[Array, " length"]
    next_allowed: Bool[Array, "A length"] | None

    def span(self) -> Vector:
        return self.here.scaled(jnp.sqrt(jax.lax.stop_gradient(self.weights)))


class Pairs(struct.PyTreeNode):
    """A log, sorted by action."""

    log: Log
    basis: Features
    rows: Int[Array, "chunks length"]
    action: Int[Array, " chunks"]
    actions: int = struct.field(pytree_node=False)
    size: int = struct.field(pytree_node=False)
    """The number of features in each action's block."""
    whiteners: Float[Array, "A k k"] | None = None
    kept: Chunk | None = None

    @staticmethod
    def of(log: Log, basis: Features, actions: int, ridge: Real) -> "Pairs":
        one = basis.outline(log.features)
        entries = one.size if equations.needs_whitening() else one.values.size
        equations.check_fits(actions * one.size)
        pairs = Pairs(log, basis, *_sorted_by_action(log.actions, actions, entries), actions, one.size)
        if 3 * pairs.rows.size * entries <= _KEPT_ENTRIES:
            pairs = pairs.replace(kept=pairs.each(lambda chunk: chunk))
        return pairs._whitened(ridge) if equations.needs_whitening() else pairs

    def each(self, function: Callable[..., T], *alongside: Any) -> T:
        """Apply `function` to each chunk, and to its row of the arrays `alongside`."""
        return self.scan(lambda _, *parts: (None, function(*parts)), None, *alongside)[1]

    def regression(self) -> Equations:
        """Return the equations that fit the rewards by least squares. No policy changes them."""

        def add(sums: Any, chunk: Chunk) -> tuple[Any, None]:
            own, rewards, squares = sums
            own, rewards = _add_to_band(own, chunk, chunk.here), _add_to_band(rewards, chunk, chunk.rewards)
            return (own, rewards, squares.at[chunk.action].add(chunk.span().squares())), None

        blank = self._bands(self.size), self._bands(1), self._bands()
        own, rewards, squares = self.scan(add, blank)[0]
        whitener = None if self.whiteners is None else block_diag(*self.whiteners)
        return Equations(block_diag(*own), rewards.reshape(-1, 1), squares.ravel(), whitener)

    def onward(self, chances: NextChances) -> Float[Array, "Ak Ak"]:
        """Return Σ z(s, a) φ(s', π)ᵀ."""

        def add(total: Array, chunk: Chunk, chances: Array) -> tuple[Array, None]:
            return _add_to_band(total, chunk, chunk.there.in_blocks(chances)), None

        return jax.lax.collapse(self.scan(add, self._bands(self.actions * self.size), chances)[0], 0, 2)

    def _bands(self, *columns: int) -> Float[Array, "A k ..."]:
        return jnp.zeros((self.actions, self.size, *columns))

    def _whitened(self, ridge: Real) -> "Pairs":
        def absorb(roots: Array, chunk: Chunk) -> tuple[Array, None]:
            return roots.at[chunk.action].set(equations.absorb(roots[chunk.action], chunk.span())), None

        roots = self.scan(absorb, self._bands(self.size) + equations.first_root(self.size, ridge))[0]
        whiteners = jax.vmap(equations.whitener_of)(roots)
        if self.kept is None:
            return self.replace(whiteners=whiteners)
        z = self.each(lambda chunk: equations.whitened(chunk.z, whiteners[chunk.action]))
        return self.replace(whiteners=whiteners, kept=self.kept._replace(z=z))

    def _expand(self, numbers: Int[Array, " length"], action: Int[Array, ""]) -> Chunk:
        part = self.log.at(numbers)
        here = self.basis.vectors(part.features)
        there = successors(self.basis, part.next_features, part.unused())
        whitener = None if self.whiteners is None else self.whiteners[action]
        z = equations.whitened(here.scaled(part.sample_weights), whitener)
        allowed = None if part.next_allowed is None else part.next_allowed.T | part.unused()
        return Chunk(action, z, here, there, Dense(part.rewards[None]), part.sample_weights, allowed)

    def scan(self, step: Callable[..., tuple[T, Any]], first: T, *alongside: Any) -> tuple[T, Any]:
        """Go through the chunks as `jax.lax.scan` would, with `step(carry, chunk, *alongside)`."""

        def visit(carry: T, parts: Any) -> tuple[T, Any]:
            kept, where, rest = parts
            return step(carry, self._expand(*where) if kept is None else kept, *rest)

        return jax.lax.scan(visit, first, (self.kept, (self.rows, self.action), alongside))


def _add_to_band(total: Float[Array, "A k m"], chunk: Chunk, right: Vector) -> Float[Array, "A k m"]:
    if isinstance(chunk.z, Dense):
        return total.at[chunk.action].set(add_outer(total[chunk.action], chunk.z, right))
    left = chunk.z.in_block(chunk.action, len(total))
    return add_outer(jax.lax.collapse(total, 0, 2), left, right).reshape(total.shape)


def _sorted_by_action(action: Any, actions: int, entries: int) -> tuple[Array, Array]:
    """Return the rows of each chunk, padded with -1, and its action. A counting sort is linear in time."""
    n = len(action)
    length = chunk_length(max(n // (4 * actions), 16), actions * entries)  # Padding adds at most a quarter.
    length = min(length, _CPU_ROWS) if on_cpu() else length
    chunks = (n + actions * (length - 1)) // length

    def place(carry: tuple[Array, Array], chosen: Array) -> tuple[tuple[Array, Array], Array]:
        position, first_chunk = carry
        rank = jnp.cumsum(action == chosen, dtype=jnp.int32)
        position = jnp.where(action == chosen, first_chunk * length + rank - 1, position)
        return (position, first_chunk - (-rank[-1] // length)), first_chunk

    start = jnp.zeros(n, jnp.int32), jnp.int32(0)
    (position, _), first_chunks = jax.lax.scan(place, start, jnp.arange(actions))
    rows = jnp.full(chunks * length, -1, jnp.int32).at[position].set(jnp.arange(n, dtype=jnp.int32))
    return rows.reshape(chunks, length), (jnp.arange(chunks)[:, None] >= first_chunks[1:]).sum(1, jnp.int32)
