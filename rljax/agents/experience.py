"""Transitions as replay keeps them, and as an update gets them back."""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from rljax import spaces
from rljax.config import Real
from rljax.replay import Frames, Ring
from rljax.types import Action, Mask, Obs, Spec, Transition


class Experience(NamedTuple):
    """The part of a transition that updates read. Only windows of several steps need the last three."""

    obs: Obs
    action: Action
    """As the environment got it, within its bounds."""
    reward: Float[Array, "*batch"]
    next_obs: Obs
    terminated: Bool[Array, "*batch"]
    next_allowed: Mask
    truncated: Bool[Array, "*batch"] | None
    first: Bool[Array, "*batch"] | None
    num_envs: Int[Array, "*batch"] | None
    """How far on its successor lies. A later run may continue from this replay with another number."""

    @staticmethod
    def of(step: Transition, spec: Spec, n_step: int) -> "Experience":
        obs, next_obs = (spaces.compact(spec.observation_space, x) for x in (step.obs, step.next_obs))
        action = spaces.clip(spec.action_space, step.action)
        num_envs = jnp.full(step.reward.shape, math.prod(step.reward.shape[1:]), jnp.int32)
        links = (step.truncated, step.first, num_envs) if n_step > 1 else (None, None, None)
        return Experience(obs, action, step.reward, next_obs, step.terminated, step.next_allowed, *links)

    @staticmethod
    def example(spec: Spec, n_step: int) -> "Experience":
        return Experience.of(Transition.blank(spec), spec, n_step)


class Batch(NamedTuple):
    """Windows of k steps, each folded into one transition whose target is reward + discount * V(next_obs)."""

    obs: Obs
    action: Action
    reward: Float[Array, " B"]
    discount: Real | Float[Array, " B"]
    """γ^k."""
    next_obs: Obs
    terminated: Bool[Array, " B"]
    next_allowed: Mask
    weight: Real | Float[Array, " B"] = 1.0
    """What undoes the bias of drawing by priority."""


def read(replay: Ring, slots: Int[Array, " B"], *, gamma: Real, n_step: int) -> Batch:
    """Read up to `n_step` steps from each slot on: fewer where its episode ends, or has yet to go on."""
    start = end = replay.read(slots)
    reward, discount = start.reward, gamma
    if n_step > 1:
        sequences, exists = replay.sequences(slots, n_step, stride=start.num_envs)
        steps, inside, last = replay.read(sequences), exists[0], slots
        for k in range(1, n_step):
            ended = steps.terminated[k - 1] | steps.truncated[k - 1]
            inside &= exists[k] & ~ended & ~steps.first[k] & (steps.num_envs[k] == start.num_envs)
            reward += jnp.where(inside, discount * steps.reward[k], 0)
            discount, last = (
                jnp.where(inside, discount * gamma, discount),
                jnp.where(inside, sequences[k], last),
            )
        end = replay.read(jax.lax.optimization_barrier(last))
    return Batch(start.obs, start.action, reward, discount, end.next_obs, end.terminated, end.next_allowed)


def with_frames_kept(replay: Ring, frames: Frames, slots: Int[Array, " B"]) -> Int[Array, " B"]:
    """Swap a recent step for any whose frames are gone, as the oldest are when episodes are short."""
    recent = (replay.head - 1 - slots % jnp.minimum(frames.steps_assured, replay.size)) % replay.capacity
    return jnp.where(frames.holds(replay.read(slots).obs), slots, recent)
