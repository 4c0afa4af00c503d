"""What the loop asks of an agent."""

from typing import Any, Protocol

import jax
from jaxtyping import Array, Key

from rljax.clock import Clock
from rljax.config import check_count
from rljax.types import Decision, Mask, Memory, Metrics, Obs, Spec, Transition

State = Any


class Agent(Protocol):
    """A frozen pytree of hyperparameters. It holds no environment, key or state.

    The rest is optional. `initial_memory(n)` makes a recurrent policy's carry for `n` environments.
    `for_acting(state)` drops what only learning needs, such as replay and the optimiser. A class attribute
    `runs_per_group` tells `sweep` how many seeds a core should take at once.
    """

    @property
    def num_envs(self) -> int: ...

    @property
    def unroll(self) -> int:
        """How many steps each environment takes between two calls of `learn`."""
        ...

    def init(self, key: Key[Array, ""], spec: Spec) -> State:
        """Make the first state, or raise if the agent does not suit the environment."""
        ...

    def act(
        self,
        state: State,
        key: Key[Array, ""],
        obs: Obs,
        clock: Clock,
        *,
        explore: bool = True,
        allowed: Mask = None,
        memory: Memory = None,
    ) -> Decision:
        """Choose actions for a batch [N, ...] of observations."""
        ...

    def learn(
        self, state: State, key: Key[Array, ""], block: Transition, clock: Clock, *, memory: Memory = None
    ) -> tuple[State, Metrics]:
        """Learn from a block [unroll, num_envs]. `clock` and `memory` are as they stood at its start."""
        ...


def initial_memory(agent: Any, n: int) -> Memory:
    return agent.initial_memory(n) if hasattr(agent, "initial_memory") else None


def for_acting(agent: Any, state: State) -> State:
    return agent.for_acting(state) if hasattr(agent, "for_acting") else state


def block_size(agent: Any) -> int:
    """Check that `agent` follows the protocol, and return the environment steps in one of its blocks."""
    if isinstance(agent, type):
        raise TypeError(f"agent is the class {agent.__name__}. Pass an instance: {agent.__name__}().")
    missing = [name for name in ("init", "act", "learn", "num_envs", "unroll") if not hasattr(agent, name)]
    if missing:
        raise TypeError(f"agent must be an agent such as rljax.agents.DQN(), but {agent!r} lacks {missing}.")
    if jax.tree_util.all_leaves([agent]):
        raise TypeError(f"{type(agent).__name__} must be a pytree. Derive it from flax.struct.PyTreeNode.")
    leaves = {jax.tree_util.keystr(path) for path, _ in jax.tree.leaves_with_path(agent)}
    if leaves & {".num_envs", ".unroll"}:
        raise TypeError(
            "num_envs and unroll must be static. Declare them with struct.field(pytree_node=False)."
        )
    size = check_count("num_envs", agent.num_envs) * check_count("unroll", agent.unroll)
    return check_count("num_envs * unroll", size)
