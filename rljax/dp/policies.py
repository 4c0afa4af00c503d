"""Taking in a user's policy or values."""

from typing import Any

import jax
import numpy as np

from rljax import inputs
from rljax.config import is_traced
from rljax.dp.model import MDP
from rljax.dp.solution import Plan
from rljax.inputs import Checks, array_module
from rljax.placement import transforming


def check_model(mdp: Any) -> MDP:
    if not isinstance(mdp, MDP):
        raise TypeError(f"mdp must be an rljax.dp.MDP, but got {type(mdp).__name__}. See MDP.from_dense.")
    if mdp.dynamics.rewards.ndim != 2:
        raise ValueError("This is a batch of models. Call the function under jax.vmap.")
    return mdp


def working_dtype(mdp: MDP) -> np.dtype:
    return jax.dtypes.canonicalize_dtype(mdp.dtype) if transforming() else mdp.dtype


def take_policy(mdp: MDP, policy: Any, checks: Checks) -> Any:
    """Return actions [S] or probabilities [A, S]. A solution, a run or a run's policy gives its own."""
    rewards, terminal = inputs.on_host((mdp.dynamics.rewards, mdp.terminal))
    allowed, live = rewards != -np.inf, True if terminal is None else ~terminal
    if isinstance(policy, Plan):
        raise TypeError("A plan has a policy for each step. Its values are in plan.values.")
    policy = getattr(policy, "policy", policy)
    if hasattr(policy, "table"):
        policy = policy.table(allowed.T)
    elif callable(policy):
        raise TypeError("A function does not state its chances. Pass actions [S] or probabilities [S, A].")
    return read_policy(policy, allowed, live, working_dtype(mdp), checks)


def read_policy(policy: Any, allowed: Any, live: Any, dtype: np.dtype, checks: Checks) -> Any:
    """Check a table against the actions `allowed` [A, S], in the states that are `live`."""
    actions, states = allowed.shape
    policy = inputs.shaped("policy", policy, S=(states,), S_A=(states, actions))
    xp = array_module(policy, allowed, live)
    if policy.ndim == 1:
        known = inputs.is_index(policy, actions)
        checks.refuse(
            ~known & live,
            lambda s: f"policy takes action {policy[s]} in state {s}, but there are 0 to {actions - 1}.",
        )
        action = xp.where(live, policy, 0).astype(np.int32)
        checks.refuse(
            ~xp.take_along_axis(allowed, action[None], 0)[0],
            lambda s: f"policy takes action {action[s]} in state {s}, where it is masked.",
        )
        return action
    chances = xp.where(live, policy.T.astype(dtype), 1 / actions)
    check_chances("policy", chances, checks)
    checks.refuse(
        (chances > 0) & ~allowed, lambda s, a: f"policy may take action {a} in state {s}, where it is masked."
    )
    return chances / inputs.divisor(chances.sum(0))


def check_chances(name: str, chances: Any, checks: Checks) -> None:
    """Check that each state's column of [A, S] is a distribution."""
    totals = chances.sum(0)
    checks.refuse(
        ~(chances >= 0), lambda s, a: f"{name} gives state {s}, action {a} the chance {chances[a, s]}."
    )
    checks.refuse(
        ~inputs.sums_to_one(totals, 0),
        lambda s: f"{name} must sum to 1 in state {s}, but sums to {totals[s]:.7g}.",
    )


def take_values(mdp: MDP, name: str, values: Any, **shape: tuple[int, ...]) -> Any:
    """Return values [S] or action values [A, S] in the model's precision."""
    values = inputs.shaped(name, values, **shape).T.astype(working_dtype(mdp))
    if not is_traced((values, mdp.dynamics.rewards)):
        wrong = ~np.isfinite(values) & (values.ndim == 1 or np.asarray(mdp.dynamics.rewards) != -np.inf)
        Checks().refuse(wrong, lambda s, *_: f"{name} must be finite, but is not in state {s}.")
    return values
