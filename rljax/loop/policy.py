"""Policies: what is left of an agent when learning is taken away."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jaxtyping import Array, Bool, Float, Int, Key

from rljax import ops, spaces
from rljax.agents import protocol
from rljax.agents.protocol import Agent, State
from rljax.clock import Clock
from rljax.config import as_pytree, check_switch
from rljax.dp.policies import read_policy
from rljax.inputs import Checks, observation
from rljax.keys import Seed, as_key
from rljax.ops.policies import decide
from rljax.spaces import Discrete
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
        check_single(self.clock)
        return self._action(as_key(key), *self.inputs(obs, allowed), check_switch("explore", explore))

    @partial(jax.jit, static_argnames="explore")
    def _action(self, key: Key[Array, ""], obs: Obs, allowed: Mask, explore: bool) -> Action:
        space = self.spec.observation_space
        batch = spaces.batch_shape(space, obs)
        obs = jax.tree.map(lambda part, leaf: leaf.reshape(-1, *part.shape), space, obs)
        if allowed is not None:
            allowed = jnp.broadcast_to(allowed, (*batch, allowed.shape[-1])).reshape(-1, allowed.shape[-1])
        action = self.act(key, obs, explore=explore, allowed=allowed).action
        return spaces.clip(self.spec.action_space, action.reshape(*batch, *action.shape[1:]))

    def inputs(self, obs: Obs, allowed: Mask) -> tuple[Obs, Mask]:
        """Check a user's observations and mask, and give them their dtypes."""
        if self.spec.masked and allowed is None:
            raise ValueError("This policy was trained with action masks. Pass allowed= too.")
        obs = observation(self.spec.observation_space, obs)
        return obs, None if allowed is None else jnp.asarray(allowed, bool)

    def table(self, allowed: Bool[Array, "S A"] | None = None) -> Float[Array, "S A"]:
        """Return the greedy action's probabilities in each discrete state. Tied action values share them."""
        states, actions = self.spec.observation_space, self.spec.action_space
        if not isinstance(states, Discrete) or not isinstance(actions, Discrete):
            raise ValueError(
                f"Only discrete spaces make a table, but this policy maps {states} to {actions}."
            )
        if allowed is not None and np.shape(allowed) != (states.n, actions.n):
            raise ValueError(
                f"This policy is for {states.n} states and {actions.n} actions, not {np.shape(allowed)}."
            )
        check_single(self.clock)
        if hasattr(self.agent, "probabilities"):
            return self.agent.probabilities(self.state, jnp.arange(states.n), self.clock, allowed=allowed)
        if hasattr(self.agent, "action_values") and self.initial_memory(1) is None:
            return ops.greedy(self.agent.action_values(self.state, jnp.arange(states.n)), allowed)
        return jax.nn.one_hot(self(0, np.arange(states.n), allowed=allowed), actions.n)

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
        return FunctionPolicy(as_pytree(function))

    def initial_memory(self, n: int) -> Memory:
        return None

    def act(self, key: Key[Array, ""], obs: Obs, *, explore: bool, allowed: Mask, memory: Memory) -> Decision:
        n = len(jax.tree.leaves(obs)[0])
        inputs = (obs,) if allowed is None else (obs, allowed)
        action = jax.vmap(lambda *one: jnp.asarray(self.function(*one)))(jax.random.split(key, n), *inputs)
        return Decision(action, jnp.full(n, jnp.nan, jnp.float32))  # A function does not state its chances.


class TablePolicy(struct.PyTreeNode):
    """An action [S], or the probabilities of the actions [S, A], for each discrete state."""

    table: Int[Array, " S"] | Float[Array, "S A"]

    @staticmethod
    def of(table: Any, spec: Spec) -> "TablePolicy":
        states, actions = spec.observation_space, spec.action_space
        if not isinstance(states, Discrete) or not isinstance(actions, Discrete):
            raise ValueError(
                f"A table needs discrete spaces, but the environment maps {states} to {actions}."
            )
        checks = Checks()
        table = read_policy(table, np.ones((actions.n, states.n), bool), True, np.dtype(np.float32), checks)
        return TablePolicy(table if table.ndim == 1 else checks.spoil(table.T))

    def initial_memory(self, n: int) -> Memory:
        return None

    def act(self, key: Key[Array, ""], obs: Obs, *, explore: bool, allowed: Mask, memory: Memory) -> Decision:
        rows = jnp.asarray(self.table)[obs]
        if rows.ndim == 1:
            return Decision(rows, jnp.zeros(len(rows), jnp.float32))
        return decide(key, rows)


def check_single(clock: Clock) -> None:
    if jnp.ndim(clock.low):
        raise ValueError(
            f"This is a batch of shape {clock.low.shape}, not one run. Call the function under jax.vmap, "
            "or take one run with jax.tree.map(lambda x: x[0], runs)."
        )
