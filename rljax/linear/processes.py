"""Markov reward processes as arrays: making one from a model and a policy, and taking in a user's."""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from rljax import inputs
from rljax.config import Real, check_fraction, check_switch, is_traced
from rljax.dp import MDP
from rljax.dp.model import check_fits
from rljax.dp.policies import check_model, take_policy, working_dtype
from rljax.inputs import array_module
from rljax.linear import precision, reading
from rljax.linear.features import check_features
from rljax.linear.features.base import check_array
from rljax.linear.log import Data, Log
from rljax.linear.regression import fixed_point
from rljax.spaces import Discrete


class RewardProcess(NamedTuple):
    transitions: Float[Array, "S S"]
    """P. What a row lacks of summing to 1 is the chance that the episode ends."""
    rewards: Float[Array, " S"]


def reward_process(mdp: MDP, policy: Any = None, *, by_action: bool = False) -> RewardProcess:
    """Return P and R, dense, under a policy in any form that `dp.evaluate_policy` takes; by default uniform.

    With `by_action` its states are the pairs, pair s * A + a for state s and action a, and its values are Q.
    A terminal state or a masked pair ends at once, and pays nothing.
    """
    checks, mdp = inputs.Checks(), inputs.on_host(check_model(mdp))
    states, actions, rows = mdp.num_states, mdp.num_actions, mdp.to_rows()
    if policy is None:
        allowed = mdp.allowed | ~mdp.allowed.any(1, keepdims=True)
        policy = allowed / allowed.sum(1, keepdims=True)
    chosen = take_policy(mdp, policy, checks)
    chances = chosen.T if chosen.ndim == 2 else chosen[:, None] == np.arange(actions)
    xp = array_module(rows, chances)
    chances = xp.asarray(chances, working_dtype(mdp))
    if check_switch("by_action", by_action):
        size, origin, share = states * actions, rows.state * actions + rows.action, rows.probability
    else:
        size, origin, share = states, rows.state, rows.probability * chances[rows.state, rows.action]
    check_fits(size * size / 4)
    length = {"minlength": size * states} if xp is np else {"length": size * states}
    transitions = xp.bincount(origin * states + rows.next_state, share * ~rows.terminated, **length)
    transitions = transitions.reshape(size, states)
    if by_action:
        transitions = (transitions[:, :, None] * chances).reshape(size, size)
    length = dict.fromkeys(length, size)
    rewards = xp.bincount(origin, share * xp.where(rows.probability > 0, rows.reward, 0), **length)
    return RewardProcess(transitions.astype(chances.dtype), checks.spoil(rewards).astype(chances.dtype))


def true_values(transitions: Any, rewards: Any, *, gamma: Real) -> Float[Array, " S"]:
    """Return V = (I - γP)⁻¹ R."""
    dtype, gamma, checks = precision.of(transitions, rewards), check_fraction("gamma", gamma), inputs.Checks()
    transitions = check_transitions(transitions, checks)
    rewards = check_array("rewards", inputs.shaped("rewards", rewards, S=transitions.shape[:1]))
    if hasattr(transitions, "tocsr") and not is_traced((rewards, gamma)) and gamma < 1:
        from scipy.sparse import eye_array, linalg

        values = linalg.spsolve((eye_array(len(rewards)) - gamma * transitions).tocsr(), rewards)
        return precision.narrowed(dtype, values)
    return precision.narrowed(
        dtype, checks.spoil(fixed_point(_dense(transitions), rewards, gamma, regular=gamma < 1))
    )


def _dense(transitions: Any) -> Any:
    return transitions.toarray() if hasattr(transitions, "tocsr") else transitions


def check_transitions(given: Any, checks: inputs.Checks) -> Any:
    """Return P, as an array or a SciPy sparse one."""
    sparse = hasattr(given, "tocsr")
    transitions = given.tocsr() if sparse else inputs.numbers("transitions", given)
    if transitions.ndim != 2 or transitions.shape[0] != transitions.shape[1]:
        raise ValueError(
            f"transitions must have shape [S, S], but got {transitions.shape}. "
            "For a model with actions, call reward_process first."
        )
    ones = np.ones(transitions.shape[0], np.float32)
    totals, negative = transitions @ ones, (transitions < 0) @ ones
    checks.refuse(negative > 0, lambda s: f"transitions has a negative chance at row {s}.")
    checks.refuse(
        ~((totals < 1) | inputs.sums_to_one(totals, 0)),
        lambda s: f"A row of transitions must sum to at most 1, but row {s} sums to {totals[s]:.7g}.",
    )
    return transitions


def take(transitions: Any, rewards: Any, features: Any, distribution: Any) -> Data:
    """Check a process, and make it a log with a row for each state, whose successor is the expected one."""
    dtype, checks = precision.of(transitions, rewards, features), inputs.Checks()
    transitions = check_transitions(transitions, checks)
    states = transitions.shape[0]
    if callable(features) or isinstance(features, str):
        features = check_features("features", features).on(Discrete(states)).matrix(np.arange(states))
    features = inputs.numbers("features", features)
    features = features[:, None] if features.ndim == 1 else features
    if features.ndim != 2:
        raise ValueError(f"features must have shape [S, k], but got {features.shape}.")
    rewards = inputs.shaped("rewards", inputs.numbers("rewards", rewards), S=(states,))
    data = reading.take(Log(features, rewards, features), None, checks=checks)
    weights = np.ones(states) if distribution is None else _check_distribution(distribution, states, checks)
    if is_traced((transitions, features)):
        expected = jnp.matmul(_dense(transitions), features.astype(float), precision="highest")
    else:
        expected = transitions @ features.astype(float)
    weights = weights / weights.sum()
    return data._replace(log=data.log._replace(next_features=expected, sample_weights=weights), dtype=dtype)


def _check_distribution(given: Any, states: int, checks: inputs.Checks) -> Any:
    weights = inputs.shaped("distribution", given, S=(states,)).astype(float)
    checks.refuse(
        ~((weights >= 0) & (weights < np.inf)),
        lambda s: f"distribution must be finite and not negative, but has {weights[s]} at row {s}.",
    )
    checks.refuse(weights.sum() == 0, lambda: "distribution gives no state any weight.")
    return weights
