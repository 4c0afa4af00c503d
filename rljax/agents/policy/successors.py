"""Valuing the states that a block's steps reached, without a second pass of the critic over all of them."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from rljax import branching
from rljax.types import Obs, Transition


def values(
    critic: Callable[[Obs], Float[Array, " N"]], block: Transition, value: Float[Array, "T N"]
) -> Float[Array, "T N"]:
    """Return V(s') for each step that did not terminate, given V(s) for all. It has no gradient.

    Most successors are where the next step starts. The critic sees the rest, one from each stream at a time.
    """
    steps, streams = value.shape
    own_pass = jnp.arange(steps)[:, None] == steps - 1
    for obs, next_obs in zip(jax.tree.leaves(block.obs), jax.tree.leaves(block.next_obs), strict=True):
        own_pass |= (next_obs != jnp.roll(obs, -1, 0)).reshape(steps, streams, -1).any(-1)
    own_pass &= jnp.logical_not(block.terminated)

    def value_earliest(_turn: Array, _due: Array, carry: tuple[Array, Array]) -> tuple[Array, Array]:
        next_value, left = carry
        earliest = left.argmax(0)
        found = critic(jax.tree.map(lambda x: jnp.asarray(x)[earliest, jnp.arange(streams)], block.next_obs))
        chosen = left & (jnp.arange(steps)[:, None] == earliest)
        return jnp.where(chosen, jax.lax.stop_gradient(found), next_value), left & ~chosen

    following = jnp.roll(jax.lax.stop_gradient(value), -1, 0)
    return branching.repeat(own_pass.sum(0).max(), value_earliest, (following, own_pass))[0]
