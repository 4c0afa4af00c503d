"""What the loop asks of an environment."""

from typing import Any, NamedTuple, Protocol

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Key

from rljax.types import Action, Mask, Obs, Spec


class Situation(NamedTuple):
    """Where an environment stands, ready for the next action."""

    state: Any
    obs: Obs
    allowed: Mask = None


class Outcome(NamedTuple):
    """What an action led to, before any reset."""

    reward: Float[Array, ""]
    next_obs: Obs
    terminated: Bool[Array, ""]
    truncated: Bool[Array, ""]
    next_allowed: Mask = None


class Env(Protocol):
    """A pytree of parameters with pure methods for one copy of the environment; the loop vmaps them.

    With several `spec.players`, observations, masks and actions have a first axis for them.
    """

    @property
    def spec(self) -> Spec: ...

    def reset(self, key: Key[Array, ""]) -> Situation: ...

    def step(self, key: Key[Array, ""], state: Any, action: Action) -> tuple[Situation, Outcome]:
        """Take `action`, clipped to its bounds. If that ends the episode, reset in the same step."""
        ...


def strongly_typed(tree: Any) -> Any:
    """Turn Python numbers and weakly typed arrays into ordinary ones, which never cause a retrace."""

    def strengthen(leaf: Any) -> Array:
        array = jnp.asarray(leaf)
        return array.astype(array.dtype) if jax.typeof(array).weak_type else array

    return jax.tree.map(strengthen, tree)
