"""Logging a fixed policy's transitions."""

from functools import partial
from typing import Any

import jax
from jaxtyping import Array, Key

from rljax.clock import Clock
from rljax.config import check_count, check_switch
from rljax.envs import Env
from rljax.faults import Faults
from rljax.keys import Seed, as_key, fast_key, key_at, split
from rljax.loop import budget, rollout, subject
from rljax.loop.subject import AnyPolicy
from rljax.types import Transition


def collect(
    key: Seed, policy: Any, env: Any = None, *, steps: int | float, num_envs: int = 1, explore: bool = True
) -> Transition:
    """Return a block of transitions with the axes [steps // num_envs, num_envs × players].

    `policy` and `env` are as in `evaluate`, but a run's policy explores unless told not to. A plain
    function states no probabilities, so its `log_prob` is NaN.
    """
    policy, env = subject.resolve(policy, env)
    key, num_envs = as_key(key), check_count("num_envs", num_envs)
    length = check_count("steps // num_envs", budget.whole_blocks(steps, num_envs, "num_envs"))
    block, faults = _collect(key, policy, env, length, num_envs, check_switch("explore", explore))
    faults.report(block)
    return block


@partial(jax.jit, static_argnames=("length", "n", "explore"))
def _collect(
    key: Key[Array, ""], policy: AnyPolicy, env: Env, length: int, n: int, explore: bool
) -> tuple[Transition, Faults]:
    reset_key, play_key = split(fast_key(key), 2)
    act, memory = partial(policy.act, explore=explore), policy.initial_memory(n * env.spec.players)

    def step(streams: rollout.Streams, time: Array) -> tuple[rollout.Streams, Transition]:
        keys = rollout.step_keys(key_at(play_key, Clock.at(time)), n)
        return rollout.step(streams, keys, env, act, memory)

    block = jax.lax.scan(step, rollout.reset(reset_key, env, n, memory), jax.numpy.arange(length))[1]
    return block, rollout.find_faults(block, env.spec)
