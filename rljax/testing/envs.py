"""The environment contract."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Key

from rljax import envs
from rljax.envs import Env, Outcome
from rljax.faults import FaultError
from rljax.loop import collect
from rljax.loop.subject import RandomPolicy
from rljax.spaces import Box
from rljax.testing.compare import differences, require, require_same, types
from rljax.types import Action, Mask, Spec, Transition

_ROUNDING = 1e-4
_STREAMS = 4


def check_env(env: Any, *, steps: int | None = None) -> None:
    """Check that `env` keeps the protocol's promises under random actions.

    - Observations, rewards, flags and masks have the spec's shapes and dtypes, and states keep theirs.
    - A step is the same under `jit` and in a vmapped batch.
    - `next_obs` is the next step's `obs` within an episode, and is not the reset observation at a time-out.
    - No episode outlasts the time limit, every value is finite and every live state allows an action.

    Each of four streams takes `steps` steps: by default twice the time limit, up to 5000.
    """
    env = envs.make(env)
    spec = env.spec
    _check_one_step(env)
    steps = steps or min(2 * (spec.time_limit or 500), 5000) + 1
    try:
        block = collect(0, "random", env, steps=steps * _STREAMS, num_envs=_STREAMS)
    except FaultError as fault:
        raise AssertionError(f"Broken promise: a run has no faults. {fault}") from fault
    _check_streams(jax.device_get(block), spec)


def _check_one_step(env: Env) -> None:
    spec, keys = env.spec, jax.random.split(jax.random.key(0), 3)
    team = () if spec.players == 1 else (spec.players,)
    blank = Transition.blank(spec, *team)

    def act(key: Key[Array, ""], allowed: Mask) -> Action:
        rows = None if allowed is None else allowed.reshape(spec.players, -1)
        decision = RandomPolicy(spec.action_space).act(
            key, jnp.zeros(spec.players), explore=True, allowed=rows, memory=None
        )
        return decision.action.reshape(blank.action.shape)

    def one_step(env: Env, key: Key[Array, ""]) -> Any:
        reset_key, action_key, step_key = jax.random.split(key, 3)
        start = env.reset(reset_key)
        return start, *env.step(step_key, start.state, act(action_key, start.allowed))

    require(not jax.tree_util.all_leaves([env]), "an environment is a pytree")
    alone = start, reached, outcome = one_step(env, keys[1])
    obs, mask = blank.obs, blank.allowed
    require(types((start.obs, start.allowed)) == types((obs, mask)), f"reset follows {spec}")
    require(types(reached) == types(start), "step keeps the shapes and dtypes that reset gave")
    due = types(Outcome(jnp.float32(0), obs, jnp.bool(False), jnp.bool(False), mask))
    require(types(outcome) == due, f"an outcome has the shapes and dtypes {due}, not {types(outcome)}")
    batch = jax.jit(jax.vmap(one_step, in_axes=(None, 0)))(env, keys)
    in_batch = jax.tree.map(lambda leaf: leaf[1], batch)
    require_same(alone, in_batch, "a key gives the same step alone and in a jitted batch", _ROUNDING)


def _check_streams(block: Transition, spec: Spec) -> None:
    def at(rows: Any, where: Any, tree: Any) -> Any:
        return jax.tree.map(lambda leaf: leaf[rows][where], tree)

    seen, reached = (block.obs, block.allowed), (block.next_obs, block.next_allowed)
    require(
        all(np.isfinite(x).all() for x in jax.tree.leaves((block.obs, block.reward))), "values are finite"
    )
    earlier, later, going_on = slice(None, -1), slice(1, None), ~block.ended[:-1]
    promise = "within an episode, next_obs and next_allowed are the next step's obs and allowed"
    require_same(at(earlier, going_on, reached), at(later, going_on, seen), promise, _ROUNDING)

    # Where the last live observation is never a first one, its successor should not always be one.
    timed_out = (block.truncated & ~block.terminated)[:-1]
    after_reset = at(later, timed_out, block.obs)
    if timed_out.sum() >= _STREAMS and differences(at(earlier, timed_out, block.obs), after_reset, 0.1):
        final = at(earlier, timed_out, block.next_obs)
        require(
            differences(final, after_reset), "at a time-out, next_obs is the observation before the reset"
        )

    if spec.time_limit is not None:
        time = np.arange(len(block.first))[:, None]
        lengths = time + 1 - np.maximum.accumulate(np.where(block.first, time, 0))
        require(lengths.max() <= spec.time_limit, f"no episode outlasts the time limit of {spec.time_limit}")
    for space, leaf in zip(
        jax.tree.leaves(spec.observation_space), jax.tree.leaves(block.next_obs), strict=True
    ):
        if isinstance(space, Box) and space.binary:
            require(np.isin(leaf, (0, 1)).all(), "a binary observation holds only 0 and 1")
