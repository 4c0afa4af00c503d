"""Policies: what is left of an agent when learning is taken away."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jaxtyping import Array, Key

from rljax import spaces
from rljax.agents import protocol
from rljax.agents.protocol import Agent, State
from rljax.clock import Clock
from rljax.config import is_traced
from rljax.keys import Seed, as_key
from rljax.spaces import Space, Spaces
from rljax.types import Action, Decision, Mask, Memory, Obs, Spec


class Policy(struct.PyTreeNode):
    """A trained agent as a small pytree. Exploration stays as it stood at `clock`."""

    agent: Agent
    state: State
    clock: Clock
    spec: Spec = struct.field(pytree_node=False)

    def __call__(self, key: Seed, obs: Obs, *, explore: bool = False, allowed: Mask = None) -> Action:
        """Return the action, within its bounds, for one observation or for each of a batch."""
        if self.initial_memory(1) is not None:
            raise ValueError("This policy is recurrent. Call policy.act, and carry its memory between steps.")
        if self.spec.masked and allowed is None:
            raise ValueError("This policy was trained with action masks. Pass allowed= too.")
        space = self.spec.observation_space
        obs = _check_obs(space, obs)
        batch = spaces.batch_shape(space, obs)
        obs = jax.tree.map(lambda part, leaf: leaf.reshape(-1, *part.shape), space, obs)
        if allowed is not None:
            allowed = jnp.asarray(allowed, bool)
            allowed = jnp.broadcast_to(allowed, (*batch, allowed.shape[-1])).reshape(-1, allowed.shape[-1])
        action = self.act(as_key(key), obs, explore=explore, allowed=allowed).action
        return spaces.clip(self.spec.action_space, action.reshape(*batch, *action.shape[1:]))

    def initial_memory(self, n: int) -> Memory:
        return protocol.initial_memory(self.agent, n)

    def act(
        self,
        key: Key[Array, ""],
        obs: Obs,
        *,
        explore: bool = False,
        allowed: Mask = None,
        memory: Memory = None,
    ) -> Decision:
        """Return the agent's whole decision for a batch [N, ...]."""
        check_single(self.clock)
        return self.agent.act(
            self.state, key, obs, self.clock, explore=explore, allowed=allowed, memory=memory
        )


class FunctionPolicy(struct.PyTreeNode):
    """A function `(key, obs) -> action` for one observation; `(key, obs, allowed)` where there are masks."""

    function: Callable[..., Any]

    @staticmethod
    def of(function: Callable[..., Any]) -> "FunctionPolicy":
        is_pytree = not jax.tree_util.all_leaves([function])
        return FunctionPolicy(function if is_pytree else jax.tree_util.Partial(function))

    def initial_memory(self, n: int) -> Memory:
        return None

    def act(self, key: Key[Array, ""], obs: Obs, *, explore: bool, allowed: Mask, memory: Memory) -> Decision:
        n = len(jax.tree.leaves(obs)[0])
        inputs = (obs,) if allowed is None else (obs, allowed)
        action = jax.vmap(lambda *one: jnp.asarray(self.function(*one)))(jax.random.split(key, n), *inputs)
        return Decision(action, jnp.full(n, jnp.nan, jnp.float32))  # A function does not state its chances.


def _check_obs(space: Spaces, obs: Obs) -> Obs:
    """Give a user's observation its space's dtypes, unless that would change it."""

    def check(part: Space, given: Any) -> Array:
        leaf = spaces.conform(part, given)
        if not is_traced(given) and part.dtype.kind != "f":
            value = np.asarray(given)
            if np.any(value.astype(part.dtype) != value) or np.any(spaces.out_of_range(part, value)):
                raise ValueError(f"obs must lie in {part}, but got {value}.")
        return leaf

    return jax.tree.map(check, space, obs)


def check_single(clock: Clock) -> None:
    if jnp.ndim(clock.low):
        raise ValueError(
            f"This is a batch of shape {clock.low.shape}, not one run. Call the function under jax.vmap, "
            "or take one run with jax.tree.map(lambda x: x[0], runs)."
        )
