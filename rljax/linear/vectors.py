"""Feature vectors, in full or as their few active entries, and the arithmetic that both kinds share.

Features are on the first axis. A second axis, if there is one, is a batch: on a CPU that one vectorises.
"""

from typing import Any, Self

import jax
import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, Bool, Float, Int


class _Vector(struct.PyTreeNode):
    values: Float[Array, "entries *batch"]

    def scaled(self, factor: Any) -> Self:
        return self.replace(values=factor * self.values)

    def unless(self, dropped: Bool[Array, "*batch"]) -> Self:
        """Zero the `dropped` vectors, even if they hold NaN."""
        return self.replace(values=jnp.where(dropped, 0, self.values))

    def astype(self, dtype: Any) -> Self:
        return self.replace(values=self.values.astype(dtype))


class Dense(_Vector):
    @property
    def size(self) -> int:
        return self.values.shape[0]

    def full(self) -> Float[Array, "k *batch"]:
        return self.values

    def dot(self, weights: Float[Array, "*outputs k"]) -> Float[Array, "..."]:
        if self.values.ndim == 1:  # Under vmap, a product of small matrices would not vectorise.
            return (weights * self.values).sum(-1)
        return jnp.matmul(weights, self.values, precision="highest")

    def added_to(self, weights: Float[Array, " k"], step: Any = 1) -> Float[Array, " k"]:
        return weights + step * self.values

    def plus(self, other: "Vector") -> "Vector":
        return Dense(self.values + other.full())

    def squares(self) -> Float[Array, " k"]:
        """Sum each feature's squares over the batch."""
        return (self.values**2).sum(-1)

    def in_block(self, action: Int[Array, "*batch"], actions: int) -> "Vector":
        """Make φ(s, a): this vector in the block of one action, and zeros in the others."""
        return self.in_blocks(jax.nn.one_hot(action, actions, dtype=self.values.dtype, axis=0))

    def in_blocks(self, probs: Float[Array, "A *batch"]) -> "Vector":
        """Make Σ π(a) φ(s, a)."""
        return Dense(jax.lax.collapse(probs[:, None] * self.values, 0, 2))


class Active(_Vector):
    """A vector that is zero except at `index`. The values of a repeated index add up."""

    index: Int[Array, "entries *batch"]
    size: int = struct.field(pytree_node=False)

    def full(self) -> Float[Array, "k *batch"]:
        if self.values.ndim > 1:
            return jax.vmap(Active.full, -1, -1)(self)
        return self.added_to(jnp.zeros(self.size, self.values.dtype))

    def dot(self, weights: Float[Array, "*outputs k"]) -> Float[Array, "..."]:
        return (jnp.take(weights, self.index, -1, mode="clip") * self.values).sum(-self.values.ndim)

    def added_to(self, weights: Float[Array, " k"], step: Any = 1) -> Float[Array, " k"]:
        return weights.at[self.index].add(step * self.values, mode="clip", wrap_negative_indices=False)

    def plus(self, other: "Vector") -> "Vector":
        if isinstance(other, Dense):
            return other.plus(self)
        return jax.tree.map(lambda *parts: jnp.concatenate(parts), self, other)

    def squares(self) -> Float[Array, " k"]:
        return self.scaled(self.values).added_to(jnp.zeros(self.size, self.values.dtype))

    def in_block(self, action: Int[Array, "*batch"], actions: int) -> "Vector":
        return Active(self.values, self.index + jnp.int32(action) * self.size, actions * self.size)

    def in_blocks(self, probs: Float[Array, "A *batch"]) -> "Vector":
        return joined([self.scaled(chance) for chance in probs])


Vector = Dense | Active


def joined(parts: list[Any]) -> Vector:
    """Put vectors end to end. If any lists its active entries, so does the whole."""
    values = jnp.concatenate([part.values for part in parts])
    if all(isinstance(part, Dense) for part in parts):
        return Dense(values)
    indices, size = [], 0
    for part in parts:
        indices.append(size + _index(part))
        size += part.size
    return Active(values, jnp.concatenate(indices), size)


def add_outer(total: Float[Array, "k m"], left: Vector, right: Vector) -> Float[Array, "k m"]:
    """Add Σ left rightᵀ, over the batch, to `total`."""
    if isinstance(left, Dense):
        return total + jnp.matmul(left.values, right.full().T, precision="highest")
    cells = left.index[:, None], _index(right)[None]
    return total.at[cells].add(left.values[:, None] * right.values, mode="clip", wrap_negative_indices=False)


def _index(vector: Vector) -> Int[Array, "entries *batch"]:
    if isinstance(vector, Active):
        return vector.index
    return jax.lax.broadcasted_iota(jnp.int32, vector.values.shape, 0)
