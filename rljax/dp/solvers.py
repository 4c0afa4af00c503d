"""Solvers for the optimal values, and for those of a given policy."""

from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from rljax.config import Real, check_count, check_name, check_positive
from rljax.dp import episodic, solving
from rljax.dp.dynamics import Dynamics
from rljax.dp.horizon import finite, induct
from rljax.dp.model import MDP
from rljax.dp.policies import check_model, take_policy, working_dtype
from rljax.dp.precision import in_precision
from rljax.dp.soft import Soft
from rljax.dp.solution import Solution
from rljax.dp.solving import Request
from rljax.inputs import Checks
from rljax.placement import transforming

_EVALUATIONS = {"fastest": "fastest", "direct": "policy", "iterative": "value"}


def solve(
    mdp: MDP, tolerance: Real | None = None, *, max_iterations: int | None = None, history: bool = False
) -> Solution:
    """Find the optimal values and a policy that attains them, by the fastest method for the model.

    It evaluates each policy by sweeps for as long as those pay, and by a linear solve when they are slow.

    Args:
        mdp: The model. A float64 one is solved in float64, and gives NumPy arrays.
        tolerance: The largest absolute error to allow in any value. By default 1e-8, less if all values
            are below 1, and more where rounding allows no better.
        max_iterations: When to give up.
        history: Whether to keep each iteration's residual, bound, values and policy.

    Raises:
        ConvergenceError: If the tolerance cannot be met, or the values are unbounded. Under a JAX
            transformation nothing can be raised, and `converged` is false.
    """
    return _solve(mdp, Request("fastest", tolerance, max_iterations, history))


def value_iteration(
    mdp: MDP, tolerance: Real | None = None, *, max_iterations: int | None = None, history: bool = False
) -> Solution:
    """Repeat V ← max (R + γ P V) (Bellman 1957). The arguments are those of `solve`."""
    return _solve(mdp, Request("value", tolerance, max_iterations, history))


def policy_iteration(
    mdp: MDP,
    tolerance: Real | None = None,
    *,
    initial_policy: Any = None,
    max_iterations: int | None = None,
    history: bool = False,
) -> Solution:
    """Evaluate a policy exactly and improve it, in turns (Howard 1960). See `solve` for the arguments.

    `initial_policy` is an action for each state. With γ = 1 it is changed wherever it would never end.
    """
    if initial_policy is not None:
        initial_policy = take_policy(check_model(mdp), initial_policy, Checks())
        if initial_policy.ndim != 1:
            raise ValueError("initial_policy must give one action for each state, not probabilities.")
    return _solve(mdp, Request("policy", tolerance, max_iterations, history, first=initial_policy))


def modified_policy_iteration(
    mdp: MDP,
    tolerance: Real | None = None,
    *,
    sweeps: int = solving.SWEEPS,
    max_iterations: int | None = None,
    history: bool = False,
) -> Solution:
    """Improve, then evaluate by at most `sweeps` sweeps (Puterman & Shin 1978). See `solve` for the rest."""
    return _solve(mdp, Request("modified", tolerance, max_iterations, history, sweeps))


def soft_value_iteration(
    mdp: MDP,
    temperature: Real,
    tolerance: Real | None = None,
    *,
    max_iterations: int | None = None,
    history: bool = False,
) -> Solution:
    """Maximise reward plus `temperature` × entropy, by V ← τ log Σ exp(Q / τ). See `solve` for the rest.

    The solution's `policy` is probabilities [S, A], and is differentiable like its values.
    """
    temperature = check_positive("temperature", temperature)

    def work(mdp: MDP) -> Solution:
        tau = jnp.asarray(temperature, working_dtype(mdp))
        plain = episodic.ending_where_idle(mdp.dynamics) if mdp.undiscounted else mdp.dynamics
        model = Soft.of(plain, jnp.where(tau > 0, tau, jnp.nan), mdp.terminal)
        # Without discounting, only a linear solve shows quickly that entropy makes a loop worth staying in.
        method = "fastest" if mdp.undiscounted else "value"
        return solving.run(model, mdp.undiscounted, Request(method, tolerance, max_iterations, history))

    return in_precision(check_model(mdp).dtype, work, mdp).replace(layout=mdp.layout)


def evaluate_policy(
    mdp: MDP,
    policy: Any,
    tolerance: Real | None = None,
    *,
    method: str = "fastest",
    horizon: int | None = None,
    max_iterations: int | None = None,
) -> Float[Array, " S"]:
    """Return each state's value under a policy, to within `tolerance`. `mdp.start @ values` is its score.

    Args:
        mdp: The model.
        policy: Actions [S], probabilities [S, A], a solution, or a run trained on `envs.from_mdp(mdp)` or
            that run's `policy`, which acts greedily.
        tolerance: As for `solve`.
        method: "direct" solves the linear system, "iterative" sweeps, and "fastest" chooses as it goes.
        horizon: Count only this many steps, as a time limit does.
        max_iterations: When to give up.

    Raises:
        ConvergenceError: As `solve` does. Under a JAX transformation the values are NaN instead.
    """
    checks = Checks()
    policy = take_policy(check_model(mdp), policy, checks)
    request = Request(_EVALUATIONS[check_name("method", method, _EVALUATIONS)], tolerance, max_iterations)

    def work(mdp: MDP, policy: Any) -> Float[Array, " S"]:
        model = _under(mdp.dynamics, policy)
        model = model.replace(rewards=checks.spoil(model.rewards))
        if horizon is not None:
            return finite(induct(model, None, check_count("horizon", horizon, 0), False)).values
        solution = solving.run(model, mdp.undiscounted, request)
        return (
            solution.values * jnp.where(solution.converged, 1, jnp.nan) if transforming() else solution.values
        )

    return in_precision(mdp.dtype, work, mdp, policy)


_under = jax.jit(Dynamics.under)


def _solve(mdp: MDP, request: Request) -> Solution:
    def work(mdp: MDP) -> Solution:
        return solving.run(mdp.dynamics, mdp.undiscounted, request)

    return in_precision(check_model(mdp).dtype, work, mdp).replace(layout=mdp.layout)
