"""Stepping a batch of environments under a policy: the part that all the loops share."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Key

from rljax import spaces
from rljax.envs import Env, Outcome, Situation
from rljax.faults import Faults, has_non_finite
from rljax.keys import drawing, split
from rljax.spaces import Discrete
from rljax.types import Decision, Memory, Spec, Transition

Act = Callable[..., Decision]
"""Called as act(key, obs, allowed=, memory=)."""

Record = TypeVar("Record", Situation, Outcome)

_SMALL = 2**16


class Streams(NamedTuple):
    """Environments, each somewhere in an episode. All but their states has a row for each player: N rows."""

    situation: Situation
    memory: Memory
    first: Bool[Array, " N"]


class StepKeys(NamedTuple):
    policy: Key[Array, ""]
    envs: Key[Array, " envs"]


def step_keys(key: Key[Array, ""], n: int, first: Any = 0) -> StepKeys:
    """Take 1 + n parts of a split. Hashed apart, each vectorises over the runs, and an unused one is free."""
    parts = jax.vmap(jax.random.fold_in, (None, 0))(key, first + 1 + jnp.arange(n))
    return StepKeys(jax.random.fold_in(key, first), parts)


def reset(key: Key[Array, ""], env: Env, n: int, initial_memory: Memory) -> Streams:
    situation = drawing(jax.vmap(env.reset), split(key, n))
    spec = env.spec
    team = () if spec.players == 1 else (spec.players,)
    if spaces.batch_shape(spec.observation_space, situation.obs) != (n, *team):
        shapes = jax.tree.map(lambda x: x.shape[1:], situation.obs)
        each = f" for each of {spec.players} players" * bool(team)
        raise ValueError(
            f"The observation space is {spec.observation_space}{each}, but reset gave shape {shapes}."
        )
    mask_shape = None if situation.allowed is None else situation.allowed.shape[1:]
    actions = spec.action_space
    expected = (*team, actions.n) if spec.masked and isinstance(actions, Discrete) else None
    if mask_shape != expected:
        raise ValueError(f"By the spec, the action mask's shape is {expected}, but reset gave {mask_shape}.")
    return Streams(_by_player(situation, spec), initial_memory, jnp.ones(n * spec.players, bool))


def step(
    streams: Streams, keys: StepKeys, env: Env, act: Act, initial_memory: Memory
) -> tuple[Streams, Transition]:
    """Take one step in every environment."""
    ((state, obs, allowed), _, first), spec = streams, env.spec
    action, log_prob, memory = decide(streams, keys.policy, act, spec)
    moves = action if spec.players == 1 else action.reshape(-1, spec.players, *action.shape[1:])
    situation, outcome = drawing(lambda keys: jax.vmap(env.step)(keys, state, moves), keys.envs)
    situation, outcome = _by_player(situation, spec), _by_player(outcome, spec)
    transition = Transition(obs, action, log_prob, first=first, allowed=allowed, **outcome._asdict())
    return Streams(situation, forget(memory, transition.ended, initial_memory), transition.ended), transition


def decide(streams: Streams, key: Key[Array, ""], act: Act, spec: Spec) -> Decision:
    (_, obs, allowed), memory, first = streams
    decision = drawing(lambda key: act(key, obs, allowed=allowed, memory=memory), key)
    return Decision(_check_actions(decision.action, spec, len(first)), decision.log_prob, decision.memory)


def forget(memory: Memory, where: Bool[Array, " N"], initial_memory: Memory) -> Memory:
    def choose(fresh: Array, carried: Array) -> Array:
        return jnp.where(where.reshape(-1, *[1] * (carried.ndim - 1)), fresh, carried)

    return jax.tree.map(choose, initial_memory, memory)


def by_env(steps: Transition, spec: Spec) -> Transition:
    """Keep each environment's first player, so that rewards and episodes count once."""
    before = (slice(None),) * (steps.reward.ndim - 1)
    return steps if spec.players == 1 else jax.tree.map(lambda x: x[*before, :: spec.players], steps)


def _by_player(record: Record, spec: Spec) -> Record:
    """Give each player a row: its own observation and mask, and its team's reward and flags."""
    if spec.players == 1:
        return record

    def rows(name: str, value: Any) -> Any:
        if name in ("reward", "terminated", "truncated"):
            return jnp.repeat(value, spec.players)
        return value if name == "state" else jax.tree.map(lambda x: jax.lax.collapse(x, 0, 2), value)

    return type(record)(*(rows(*field) for field in record._asdict().items()))


def _check_actions(action: Any, spec: Spec, n: int) -> Array:
    space = spec.action_space
    if jnp.shape(action) != (n, *space.shape):
        raise ValueError(
            f"Actions for {space} must have shape {(n, *space.shape)}, but got {jnp.shape(action)}."
        )
    if not isinstance(space, Discrete):
        return action.astype(jnp.float32)
    if jnp.issubdtype(action.dtype, jnp.floating):
        raise TypeError(f"Actions for {space} must be integers, but got {action.dtype}.")
    return action.astype(jnp.int32)


def _any_non_finite(tree: Any) -> Any:
    """Small arrays are joined, to share a kernel. Joining a block of images would copy it."""
    leaves = jax.tree.leaves(tree)
    found = has_non_finite([leaf for leaf in leaves if leaf.size <= _SMALL])
    for leaf in leaves:
        if leaf.size > _SMALL and jnp.issubdtype(leaf.dtype, jnp.floating):
            found |= jnp.isnan((leaf * 0).sum())  # Only a finite number times 0 is 0.
    return found


def find_faults(steps: Transition, spec: Spec) -> Faults:
    """Look for faults in transitions with any leading axes."""
    illegal = spaces.out_of_range(spec.action_space, steps.action)
    stuck: Any = False
    if steps.allowed is not None and steps.next_allowed is not None:
        chosen = steps.action[..., None] == jnp.arange(steps.allowed.shape[-1])
        illegal |= (chosen & ~steps.allowed).any(-1) & steps.allowed.any(-1)
        stuck = ~steps.allowed.any(-1) | ~(steps.next_allowed.any(-1) | steps.terminated)
    outside = (spaces.out_of_range(spec.observation_space, obs) for obs in (steps.obs, steps.next_obs))
    return Faults(
        non_finite=_any_non_finite((steps.obs, steps.action, steps.reward)),
        no_legal_action=jnp.any(stuck),
        illegal_action=jnp.any(illegal),
        bad_observation=jnp.any(next(outside) | (next(outside) & ~steps.terminated)),
    )
