"""Prediction: acting by a given policy, and reading the values that are learnt for it."""

import inspect
from collections.abc import Callable
from typing import Any, Literal

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Shaped

from rljax import ops
from rljax.agents.tabular.base import Moment, Tabular, TabularState
from rljax.agents.tabular.credit import Visit
from rljax.agents.tabular.table import state_index
from rljax.clock import Time
from rljax.config import choice, is_traced, real
from rljax.dp import inputs
from rljax.faults import Faults
from rljax.ops.arrays import masked
from rljax.types import Mask, Obs, Spec

GivenPolicy = Shaped[Array, "S ..."] | Callable[..., Any]
"""Actions [S], probabilities [S, A], a planner's solution, or a function from one observation to either."""


def _check_policy(name: str, policy: Any) -> Any:
    policy = getattr(policy, "policy", policy)
    if hasattr(policy, "table"):
        policy = policy.table()
    if callable(policy):
        try:
            inspect.signature(policy).bind(None)
        except TypeError:
            raise TypeError(f"As a function, {name} must take an observation alone, and no key.") from None
        return jax.tree_util.Partial(policy) if jax.tree_util.all_leaves([policy]) else policy
    table = inputs.numbers(name, policy)
    if not table.ndim or table.ndim > 2:
        raise ValueError(f"{name} must be actions [S] or probabilities [S, A], but has shape {table.shape}.")
    if not is_traced(table):
        wrong = ~inputs.is_index(table, np.iinfo(np.int32).max)
        if table.ndim == 2:
            wrong = ~((table >= 0).all(1) & inputs.sums_to_one(table.sum(1, dtype=float), 0))
        complaint = "a whole number from 0" if table.ndim == 1 else "probabilities that sum to 1"
        inputs.Checks().refuse(
            wrong, lambda s: f"{name} must give {complaint}, but gives {table[s]} in state {s}."
        )
    return table.astype(np.int32 if table.ndim == 1 else np.float32)


def _chances(
    name: str, policy: GivenPolicy | None, spec: Spec, obs: Obs, allowed: Mask
) -> Float[Array, "*batch A"]:
    """A mask takes actions away from a policy, and the rest share their chances."""
    state, actions = state_index(spec, obs), spec.action_space.n  # type: ignore[union-attr]
    if policy is None:
        chosen = jnp.ones((*state.shape, actions), jnp.float32)
    elif callable(policy):
        space = spec.observation_space
        obs = tuple(obs) if isinstance(space, tuple) else obs
        flat = jax.tree.map(
            lambda _, part: jnp.broadcast_to(jnp.asarray(part), state.shape).ravel(), space, obs
        )
        chosen = jax.vmap(lambda one: jnp.asarray(policy(one)))(flat)
        chosen = chosen.reshape(state.shape + chosen.shape[1:])
    else:
        states = int(np.prod([part.n for part in jax.tree.leaves(spec.observation_space)]))
        if len(policy) != states:
            raise ValueError(f"{name} covers {len(policy):,} states, but the environment has {states:,}.")
        chosen = jnp.asarray(policy)[state]
    if chosen.shape == state.shape:
        chosen = chosen[..., None] == jnp.arange(actions)
    if chosen.shape != (*state.shape, actions):
        raise ValueError(
            f"{name} must give an action or {actions} probabilities, not {chosen.shape[state.ndim :]}."
        )
    chosen = chosen.astype(jnp.float32)
    if callable(policy):  # Only now can its numbers be seen. NaN makes the action a fault.
        sound = (chosen >= 0).all(-1) & inputs.sums_to_one(chosen.sum(-1), actions)
        chosen = jnp.where(sound[..., None], chosen, jnp.nan)
    weights = jnp.maximum(masked(chosen, allowed), 0)
    return weights / weights.sum(-1, keepdims=True)


class Prediction(Tabular, kw_only=True):
    """Estimates the values of `policy`. While it explores, it follows `behaviour` if there is one."""

    policy: GivenPolicy | None = real(None, _check_policy)
    """Actions [S], probabilities [S, A], a planner's solution, or a function from one observation to an
    action or its probabilities. By default uniformly random."""
    behaviour: GivenPolicy | None = real(None, _check_policy)
    """Another policy to follow instead, in the same forms. Importance sampling corrects for it."""
    predict: Literal["v", "q"] = choice("v", "q")
    """Whether to estimate the values of states, or of actions."""

    def probabilities(
        self, state: TabularState, obs: Obs, clock: Time = 0, *, explore: bool = False, allowed: Mask = None
    ) -> Float[Array, "*batch actions"]:
        if explore and self.behaviour is not None:
            return _chances("behaviour", self.behaviour, state.spec, obs, allowed)
        return _chances("policy", self.policy, state.spec, obs, allowed)

    def action_values(self, state: TabularState, obs: Obs) -> Float[Array, "*batch actions"]:
        if self.predict != "q":
            raise ValueError(
                "This agent estimates the values of states. For those of actions, pass predict='q'."
            )
        return state.table.row(state_index(state.spec, obs))

    def values(self, state: TabularState, obs: Obs, allowed: Mask = None) -> Float[Array, "*batch"]:
        row = state.table.row(state_index(state.spec, obs))
        if self.predict == "v":
            return row[..., 0]
        return (self.probabilities(state, obs, allowed=allowed) * row).sum(-1)

    def visit(self, state: TabularState, now: Moment) -> tuple[Visit, Faults]:
        """Describe a step. An action's value assumes that action, so its own ratio does not count."""
        step, ratio, faults = now.step, jnp.float32(1), Faults()
        if self.behaviour is not None:
            target, behaviour = (
                self.probabilities(state, step.obs, explore=explore, allowed=step.allowed)
                for explore in (False, True)
            )
            ratio = ops.pick(target, step.action) / ops.pick(behaviour, step.action)
            faults = Faults(uncovered_action=((target > 0) & (behaviour == 0)).any())
        column, weight = (0, ratio) if self.predict == "v" else (step.action, 1)
        return Visit.of(now, column, ratio, weight), faults

    def target(self, state: TabularState, now: Moment) -> Float[Array, ""]:
        """r + γ V(s')."""
        next_value = self.values(state, now.step.next_obs, now.step.next_allowed)
        return ops.td_target(now.step.reward, next_value, now.step.terminated, gamma=self.gamma)
