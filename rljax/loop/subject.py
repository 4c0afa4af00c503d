"""The policy and environment that `evaluate` and `collect` are asked to run."""

import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jaxtyping import Array, Key

from rljax import envs, ops
from rljax.config import check_name
from rljax.dp import AverageSolution, Solution
from rljax.linear import GreedyPolicy, LSPIResult
from rljax.loop.policy import FunctionPolicy, Policy, TablePolicy, check_single
from rljax.loop.run import Run
from rljax.ops.policies import decide
from rljax.spaces import Discrete, Space
from rljax.types import Decision, Mask, Memory, Obs, Spec


class RandomPolicy(struct.PyTreeNode):
    """Uniform over the allowed actions, or over a box."""

    space: Space = struct.field(pytree_node=False)

    def initial_memory(self, n: int) -> Memory:
        return None

    def act(self, key: Key[Array, ""], obs: Obs, *, explore: bool, allowed: Mask, memory: Memory) -> Decision:
        n = len(jax.tree.leaves(obs)[0])
        if isinstance(self.space, Discrete):
            return decide(key, ops.greedy(jnp.zeros((n, self.space.n), jnp.float32), allowed))
        centre, radius = self.space.centre_and_radius()
        action = centre + radius * jax.random.uniform(key, (n, *self.space.shape), jnp.float32, minval=-1)
        return Decision(action, jnp.full(n, -math.fsum(np.log(2 * radius).flat), jnp.float32))


AnyPolicy = Policy | FunctionPolicy | TablePolicy | GreedyPolicy | RandomPolicy


def resolve(policy: Any, env: Any) -> tuple[AnyPolicy, envs.Env]:
    if isinstance(policy, Run):
        policy, env = policy.policy, policy.env if env is None else env
    if isinstance(policy, Solution | AverageSolution | LSPIResult):
        policy = policy.policy
    if not callable(policy) and not isinstance(policy, str | list | tuple | np.ndarray | jax.Array):
        raise TypeError(
            "Expected a run, a policy, a table of actions, 'random' or a function (key, obs) -> action, "
            f"but got {type(policy).__name__}."
        )
    if env is None:
        raise TypeError("A policy does not hold its environment. Pass env too, or pass the whole run.")
    env = envs.make(env)
    if isinstance(policy, str):
        check_name("policy", policy, ["random"])
        return RandomPolicy(env.spec.action_space), env
    if isinstance(policy, GreedyPolicy):
        return policy.checked_for(env.spec), env
    if not callable(policy):
        return TablePolicy.of(policy, env.spec), env
    if not isinstance(policy, Policy):
        return FunctionPolicy.of(policy), env
    check_single(policy.clock)
    if _outline(policy.spec) != _outline(env.spec):
        raise ValueError(
            f"The policy maps {policy.spec.observation_space} to {policy.spec.action_space}, "
            f"but the environment needs {env.spec.observation_space} to {env.spec.action_space}."
        )
    return policy, env


def _outline(spec: Spec) -> Any:
    spaces = spec.observation_space, spec.action_space
    return jax.tree.map(lambda space: space if isinstance(space, Discrete) else space.shape, spaces)
