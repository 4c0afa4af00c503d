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
from jaxtyping import Array, Float, Int

from rljax.config import Real
from rljax.linear import equations
from rljax.linear.equations import Equations
from rljax.linear.features import Features
from rljax.linear.log import Log, chunk_length
from rljax.linear.regression import successors
from rljax.linear.vectors import Dense, Vector, add_outer

T = TypeVar("T")

NextChances = Float[Array, "chunks A length"]
"""A policy, as far as the log can tell: the chance of each action in each row's next state."""

_KEPT_ENTRIES = 2**24  # Features that take no more room than this are computed once, not at every pass.


class Chunk(NamedTuple):
    """Rows that took the same action."""

    action: Int[Array, ""]
    z: Vector
    """φ(s), weighted and whitened."""
    there: Vector
    """φ(s'), and zeros after termination or in padding."""
    next_allowed: Any


class Pairs(struct.PyTreeNode):
    """A log, sorted by action, with the sums that no policy changes."""

    log: Log
    basis: Features
    rows: Int[Array, "chunks length"]
    action: Int[Array, " chunks"]
    own: Float[Array, "A k k"]
    """Σ z φᵀ."""
    rewards: Float[Array, "A k 1"]
    """Σ z r."""
    squares: Float[Array, "A k"]
    whiteners: Float[Array, "A k k"] | None
    kept: Chunk | None

    @staticmethod
    def of(log: Log, basis: Features, actions: int, ridge: Real) -> "Pairs":
        one = basis.outline(log.features)
        size, entries = one.size, one.size if equations.needs_whitening() else one.values.size
        equations.check_fits(actions * size)
        rows, action = _sorted_by_action(log.actions, actions, entries)
        keep = 2 * rows.size * entries <= _KEPT_ENTRIES

        def weighted(part: Log) -> Vector:
            return basis.vectors(part.features).scaled(jnp.sqrt(jax.lax.stop_gradient(part.sample_weights)))

        def absorb(roots: Array, where: tuple[Array, Array]) -> tuple[Array, None]:
            numbers, action = where
            return roots.at[action].set(equations.absorb(roots[action], weighted(log.at(numbers)))), None

        whiteners = None
        if equations.needs_whitening():
            roots = jnp.stack([equations.first_root(size, ridge)] * actions)
            whiteners = jax.vmap(equations.whitener_of)(jax.lax.scan(absorb, roots, (rows, action))[0])
        blank = jnp.zeros((actions, size, size)), jnp.zeros((actions, size, 1)), jnp.zeros((actions, size))
        pairs = Pairs(log, basis, rows, action, *blank, whiteners, None)

        def add(sums: Any, where: tuple[Array, Array]) -> tuple[Any, Chunk | None]:
            (own, rewards, squares), part, chunk = sums, log.at(where[0]), pairs._chunk(*where)
            own = _add_to_band(own, chunk, basis.vectors(part.features))
            rewards = _add_to_band(rewards, chunk, Dense(part.rewards[None]))
            squares = squares.at[chunk.action].add(weighted(part).squares())
            return (own, rewards, squares), chunk if keep else None

        (own, rewards, squares), kept = jax.lax.scan(add, blank, (rows, action))
        return pairs.replace(own=own, rewards=rewards, squares=squares, kept=kept)

    def each(self, function: Callable[..., T], *alongside: Any) -> T:
        """Apply `function` to each chunk, and to its row of the arrays `alongside`."""
        return self._scan(lambda _, *parts: (None, function(*parts)), None, *alongside)[1]

    def onward(self, chances: NextChances) -> Float[Array, "Ak Ak"]:
        """Return Σ z(s, a) φ(s', π)ᵀ."""
        actions, size = self.squares.shape

        def add(total: Array, chunk: Chunk, chances: Array) -> tuple[Array, None]:
            return _add_to_band(total, chunk, chunk.there.in_blocks(chances)), None

        total = self._scan(add, jnp.zeros((actions, size, actions * size)), chances)[0]
        return jax.lax.collapse(total, 0, 2)

    def regression(self) -> Equations:
        """Return the equations that fit the rewards by least squares. Solvers change a side of them."""
        whitener = None if self.whiteners is None else block_diag(*self.whiteners)
        return Equations(block_diag(*self.own), self.rewards.reshape(-1, 1), self.squares.ravel(), whitener)

    def _chunk(self, numbers: Int[Array, " length"], action: Int[Array, ""]) -> Chunk:
        part = self.log.at(numbers)
        z = self.basis.vectors(part.features).scaled(part.sample_weights)
        z = equations.whitened(z, None if self.whiteners is None else self.whiteners[action])
        unused = part.unused()
        allowed = None if part.next_allowed is None else part.next_allowed.T | unused
        return Chunk(action, z, successors(self.basis, part.next_features, unused), allowed)

    def _scan(self, step: Callable[..., tuple[T, Any]], first: T, *alongside: Any) -> tuple[T, Any]:
        def visit(carry: T, parts: Any) -> tuple[T, Any]:
            kept, where, rest = parts
            return step(carry, self._chunk(*where) if kept is None else kept, *rest)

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
