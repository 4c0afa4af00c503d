"""Naming a simulator, for one run or for a sweep."""

from collections.abc import Mapping
from typing import Any

from rljax import experiment
from rljax.envs import Hosted


def make(env: Any, /, **options: Any) -> Hosted:
    """Describe a simulator. Nothing stays open.

    Args:
        env: A Gymnasium or ALE id, a function that makes one environment or a vector environment, or
            a ready environment of either kind.
        **options: Arguments for `gymnasium.make`, the function, or ale-py's `AtariVectorEnv`. But `mask`
            names the entry of `info` with the allowed actions: by default "action_mask" if that is there,
            and with None no entry.
    """
    return Hosted.of(env, **options)


def sweep(agent: Any, env: Any, **arguments: Any) -> experiment.Results:
    """`rljax.sweep`, but an id such as "CartPole-v1" means Gymnasium's environment and not gymnax's."""
    if isinstance(env, Mapping):
        tasks: Any = {name: make(one) for name, one in env.items()}
    else:
        tasks = [make(one) for one in (env if isinstance(env, list | tuple) else [env])]
    return experiment.sweep(agent, tasks, **arguments)
