"""The agent contract."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp

from rljax import envs, spaces
from rljax.agents import protocol
from rljax.agents.protocol import Agent
from rljax.clock import Clock
from rljax.faults import FaultError
from rljax.loop import Run, evaluate, resume, train
from rljax.loop.run import start
from rljax.spaces import Discrete
from rljax.testing.compare import differences, require, require_same, types
from rljax.testing.probe import EPISODE_STEPS, Probe

_ROUNDING = 1e-3


def check_agent(
    agent: Agent, env: Any = "CartPole-v1", *, steps: int | None = None, masks: bool = True
) -> None:
    """Check that `agent` keeps the protocol's promises on `env`, and on noise over the same spaces.

    - Shapes and dtypes never change, and `act` is the same under `jit`.
    - A key gives the same run twice, alone or in a vmapped batch; another key gives another run.
    - N steps equal N/2 and then N/2, bit for bit.
    - Nothing is learnt from the successor of a terminal state, even if that step also timed out.
      An agent that bootstraps at all does so at a time-out.
    - With discrete actions, a masked action is never taken. Pass `masks=False` to leave that out.

    `steps` is the length of each trial run. It must let the agent learn something, yet be short
    enough for rounding not to build up; by default it is a few blocks past `learning_starts`.
    """
    env, block = envs.make(env), protocol.block_size(agent)
    if steps is None:
        steps = getattr(agent, "learning_starts", 0) + max(2 * block, 24 * EPISODE_STEPS * agent.num_envs)
    half = max(1, -(-int(steps) // (2 * block))) * block
    masked = masks and isinstance(env.spec.action_space, Discrete)
    # Noise gives every step something to learn from; on a sparse task any two short runs might agree.
    noise = Probe(dataclasses.replace(env.spec, time_limit=EPISODE_STEPS, masked=masked))
    try:
        _check_act(train(0, agent, env, 2 * half, reports=1))
        on_noise = train(0, agent, noise, 2 * half, reports=1)
        _check_act(on_noise)
        evaluate(0, on_noise)  # Raises if a greedy action is masked.
        _check_reproducible(on_noise, half)
        _check_episode_ends(on_noise, noise)
    except FaultError as fault:
        raise AssertionError(f"Broken promise: a run has no faults. {fault}") from fault


def _learnt(run: Run) -> Any:
    return run.policy.state


def _check_act(run: Run) -> None:
    require(not run.faults, f"a short run has no faults, but it had {run.faults.names()}")
    agent, space, n = run.agent, run.env.spec.action_space, 3  # Not num_envs: any batch must do.
    situation = jax.vmap(run.env.reset)(jax.random.split(jax.random.key(1), n))
    memory = protocol.initial_memory(agent, n)
    for explore in (True, False):

        def act(agent: Agent, state: Any, explore: bool = explore) -> Any:
            context = {"explore": explore, "allowed": situation.allowed, "memory": memory}
            return agent.act(state, jax.random.key(2), situation.obs, Clock.at(0), **context)

        decision = act(agent, run.state)
        require(types(decision.action) == types(spaces.zeros(space, n)), f"act gives a batch of {space}")
        require(decision.log_prob.shape == (n,), "act gives one log_prob for each action")
        require(jnp.isfinite(decision.log_prob).all(), "the action taken has a finite log_prob")
        require(types(decision.memory) == types(memory), "act keeps the memory's shapes and dtypes")
        require_same(decision, jax.jit(act)(agent, run.state), "act is the same under jit", _ROUNDING)
        require_same(decision, act(agent, _learnt(run)), "for_acting keeps all that act needs")


def _check_reproducible(whole: Run, half: int) -> None:
    def train_from(seed: Any, steps: int) -> Run:
        return train(seed, whole.agent, whole.env, steps, reports=1)

    require_same(whole.state, train_from(0, 2 * half).state, "one key gives one run")
    require(differences(whole.state, train_from(1, 2 * half).state), "another key gives another run")
    resumed = resume(train_from(0, half), half, reports=1)
    require_same(whole.state, resumed.state, "N steps equal N/2 and then N/2")
    batch = jax.jit(jax.vmap(lambda seed: _learnt(train_from(seed, 2 * half))))(jnp.array([2, 0, 1]))
    in_batch = jax.tree.map(lambda leaf: leaf[1], batch)
    require_same(_learnt(whole), in_batch, "a key gives the same run alone and in a batch", _ROUNDING)


def _check_episode_ends(timed_out: Run, noise: Probe) -> None:
    def learnt(**switches: bool) -> Any:
        return _learnt(train(0, timed_out.agent, noise.replace(**switches), timed_out.steps, reports=1))

    terminated = learnt(terminates=True, times_out=False)
    untrained = _learnt(start(jax.random.key(0), timed_out.agent, noise, None, None))
    promise = f"the agent learns within {timed_out.steps} steps (or raise steps)"
    require(differences(untrained, terminated, 1e-7), promise)

    altered = learnt(terminates=True, times_out=False, alter_final=True)
    require_same(terminated, altered, "nothing is learnt from the successor of a terminal state")
    require_same(terminated, learnt(terminates=True), "termination wins over a time-out on the same step")
    if differences(_learnt(timed_out), learnt(alter_inner=True)):
        bootstraps = differences(_learnt(timed_out), learnt(alter_final=True))
        require(bootstraps, "an agent that bootstraps does so from next_obs at a time-out too")
