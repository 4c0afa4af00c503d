"""The policy and environment that `evaluate` and `collect` are asked to run."""

from typing import Any

import jax
import numpy as np

from rljax import envs
from rljax.dp import AverageSolution, Solution
from rljax.loop.policy import FunctionPolicy, Policy, TablePolicy, check_single
from rljax.loop.run import Run
from rljax.spaces import Discrete
from rljax.types import Spec

AnyPolicy = Policy | FunctionPolicy | TablePolicy


def resolve(policy: Any, env: Any) -> tuple[AnyPolicy, envs.Env]:
    if isinstance(policy, Run):
        policy, env = policy.policy, policy.env if env is None else env
    if isinstance(policy, Solution | AverageSolution):
        policy = policy.policy
    if not callable(policy) and not isinstance(policy, list | tuple | np.ndarray | jax.Array):
        raise TypeError(
            "Expected a run, a policy, a table of actions or a function (key, obs) -> action, "
            f"but got {type(policy).__name__}."
        )
    if env is None:
        raise TypeError("A policy does not hold its environment. Pass env too, or pass the whole run.")
    env = envs.make(env)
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
