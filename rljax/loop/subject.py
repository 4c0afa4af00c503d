"""The policy and environment that `evaluate` and `collect` are asked to run."""

from typing import Any

import jax

from rljax import envs
from rljax.loop.policy import FunctionPolicy, Policy, check_single
from rljax.loop.run import Run
from rljax.spaces import Discrete
from rljax.types import Spec

AnyPolicy = Policy | FunctionPolicy


def resolve(policy: Any, env: Any) -> tuple[AnyPolicy, envs.Env]:
    if isinstance(policy, Run):
        policy, env = policy.policy, policy.env if env is None else env
    if not callable(policy):
        raise TypeError(
            f"Expected a run, a policy or a function (key, obs) -> action, but got {type(policy).__name__}."
        )
    if env is None:
        raise TypeError("A policy does not hold its environment. Pass env too, or pass the whole run.")
    env = envs.make(env)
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
