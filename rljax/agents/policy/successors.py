"""Valuing the states that a block's steps reached, without a second pass of the critic over all of them."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from rljax import branching
from rljax.types import Obs, Transition

Critic = Callable[[Any, Obs], Float[Array, "*batch"]]


@partial(jax.custom_jvp, nondiff_argnums=(0,))
def values(critic: Critic, state: Any, block: Transition, value: Float[Array, "T N"]) -> Float[Array, "T N"]:
    """Return `critic(state, block.next_obs)` wherever a step did not terminate, given that of `block.obs`.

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
        found = critic(
            state, jax.tree.map(lambda x: jnp.asarray(x)[earliest, jnp.arange(streams)], block.next_obs)
        )
        chosen = left & (jnp.arange(steps)[:, None] == earliest)
        return jnp.where(chosen, found, next_value), left & ~chosen

    return branching.repeat(own_pass.sum(0).max(), value_earliest, (jnp.roll(value, -1, 0), own_pass))[0]


@values.defjvp
def _change(critic: Critic, given: tuple[Any, ...], changes: tuple[Any, ...]) -> tuple[Array, Array]:
    """A loop of unknown length has no gradient, so that of a whole update takes the plain way."""
    return jax.jvp(lambda state, block, _: critic(state, block.next_obs), given, changes)
