"""The Bellman operators, one backup at a time."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from rljax.dp import episodic, graph
from rljax.dp.dynamics import ActionValues, Dynamics, Values, average, largest, pick
from rljax.dp.model import MDP
from rljax.dp.policies import check_model, take_policy, take_values
from rljax.dp.precision import in_precision
from rljax.inputs import Checks


def action_values(mdp: MDP, values: Any) -> Float[Array, "S A"]:
    """Q(s, a) = R(s, a) + γ Σ P(s' | s, a) V(s'), and minus infinity for a masked action."""
    return _apply(_look_ahead, mdp, _values(mdp, values))


def bellman_optimality(mdp: MDP, values: Any) -> Float[Array, " S"]:
    """(T V)(s) = max over a of R(s, a) + γ Σ P(s' | s, a) V(s')."""
    return _apply(_back_up_values, mdp, _values(mdp, values), None)


def bellman_expectation(mdp: MDP, values: Any, policy: Any) -> Float[Array, " S"]:
    """(T_π V)(s) = Σ π(a | s) (R(s, a) + γ Σ P(s' | s, a) V(s')), for actions [S] or probabilities [S, A]."""
    checks = Checks()
    return checks.spoil(_apply(_back_up_values, mdp, _values(mdp, values), take_policy(mdp, policy, checks)))


def bellman_optimality_q(mdp: MDP, q: Any) -> Float[Array, "S A"]:
    """(T Q)(s, a) = R(s, a) + γ Σ P(s' | s, a) max over allowed a' of Q(s', a')."""
    return _apply(_back_up_q, mdp, _q(mdp, q), None)


def bellman_expectation_q(mdp: MDP, q: Any, policy: Any) -> Float[Array, "S A"]:
    """(T_π Q)(s, a) = R(s, a) + γ Σ P(s' | s, a) Σ π(a' | s') Q(s', a')."""
    checks = Checks()
    return checks.spoil(_apply(_back_up_q, mdp, _q(mdp, q), take_policy(mdp, policy, checks)))


def improve_policy(mdp: MDP, values: Any, policy: Any = None) -> Int[Array, " S"]:
    """Return the actions that are greedy for `values`.

    Where actions tie, up to rounding, the current `policy` is kept, so that a loop of evaluation and
    improvement stops. With γ = 1 other ties go to an action that leads to an end of the episode.
    """
    values = _values(mdp, values)
    current = None if policy is None else take_policy(mdp, policy, Checks())
    return _apply(partial(_improve, undiscounted=mdp.undiscounted), mdp, values, current)


def _values(mdp: MDP, values: Any) -> Values:
    return take_values(mdp, "values", values, S=(check_model(mdp).num_states,))


def _q(mdp: MDP, q: Any) -> ActionValues:
    return take_values(mdp, "q", q, S_A=(check_model(mdp).num_states, mdp.num_actions))


def _apply(operator: Callable[..., Array], mdp: MDP, *arguments: Any) -> Array:
    return in_precision(mdp.dtype, operator, mdp.dynamics, *arguments)


def _state_values(model: Dynamics, q: ActionValues, policy: Array | None) -> Values:
    q = jnp.where(model.allowed, q, -jnp.inf)
    if policy is None:
        policy = model.best(jax.lax.stop_gradient(q))[1]
    return pick(q, policy) if policy.ndim == 1 else average(q, policy)


@jax.jit
def _look_ahead(model: Dynamics, values: Values) -> Float[Array, "S A"]:
    return model.action_values(values).T


@jax.jit
def _back_up_values(model: Dynamics, values: Values, policy: Array | None) -> Values:
    return _state_values(model, model.action_values(values), policy)


@jax.jit
def _back_up_q(model: Dynamics, q: ActionValues, policy: Array | None) -> Float[Array, "S A"]:
    return model.action_values(_state_values(model, q, policy)).T


@partial(jax.jit, static_argnames="undiscounted")
def _improve(model: Dynamics, values: Values, current: Array | None, undiscounted: bool) -> Int[Array, " S"]:
    model, values = jax.lax.stop_gradient((model, values))
    q = model.action_values(values)
    best, action = model.best(q)
    slack = 4 * model.rounding(largest(values), largest(best - values))
    tied = q >= best - slack
    if undiscounted:
        resting = episodic.resting_places(model)[0] & tied & (abs(values) <= slack)
        ending, can_end = graph.quickest(
            episodic.stopping(model, resting), tied, jnp.zeros(len(values), bool)
        )
        action = jnp.where(can_end, ending, action)
    if current is not None and current.ndim == 1:
        action = jnp.where(pick(tied, current), current, action)
    return action
