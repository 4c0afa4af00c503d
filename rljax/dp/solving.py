"""One solve from start to finish: check the request, iterate, certify, and raise or attach gradients."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Int

from rljax import placement
from rljax.config import check_count, check_positive, check_switch, is_traced
from rljax.dp import bounds, episodic, linear
from rljax.dp.dynamics import Dynamics, Values
from rljax.dp.iteration import SWEEPS_PER_CHECK, Goal, Method, iterate
from rljax.dp.soft import Soft
from rljax.dp.solution import ConvergenceError, Solution
from rljax.dp.transitions import Dense

_HISTORY_LIMIT = 10**8  # Values, summed over the iterations.
SWEEPS = 32
_MAX_ITERATIONS = {"value": 1_000_000, "modified": 200_000, "fastest": 200_000}
_UNKNOWN_GAMMA_ITERATIONS = 10_000


class Request(NamedTuple):
    method: str
    tolerance: Any = None
    max_iterations: Any = None
    history: Any = False
    sweeps: Any = SWEEPS
    first: Int[Array, " S"] | None = None
    """The actions to begin with."""


def run(model: Dynamics, undiscounted: bool, request: Request) -> Solution:
    """Solve in the precision in force. On concrete values, raise unless the tolerance is met."""
    traced, states = placement.transforming(), model.rewards.shape[1]
    dtype = jax.dtypes.canonicalize_dtype(model.rewards.dtype)
    tolerance = np.nan if request.tolerance is None else check_positive("tolerance", request.tolerance)
    limit = _MAX_ITERATIONS.get(request.method, 1000 + 2 * states)
    if request.max_iterations is not None:
        limit = check_count("max_iterations", request.max_iterations)
    goal = Goal(tolerance.astype(dtype) if is_traced(tolerance) else dtype.type(tolerance), np.int32(limit))  # type: ignore[union-attr]
    method = _method(model, undiscounted, request.method, check_count("sweeps", request.sweeps))
    attempt = partial(_undiscounted if undiscounted else _discounted, model, method, goal, request.first)

    history = check_switch("history", request.history)
    if traced:
        if history and request.max_iterations is None:
            raise ValueError("Under a JAX transformation, history=True needs max_iterations= to size it.")
        solution, stays = attempt(_check_history(limit, states) if history else 0)
        return _with_gradients(model, solution, stays)
    solution, _ = attempt(int(history))
    if history:  # Only now is its length known. Rounding that up lets similar solves share a program.
        count = _check_history(int(solution.iterations), states)
        record = attempt(max(16, 1 << (count - 1).bit_length()))[0].history
        solution = solution.replace(history=jax.tree.map(lambda entries: entries[:count], record))
    if not solution.converged:
        raise ConvergenceError(_explain(solution, request.tolerance, limit), jax.device_get(solution))
    return solution


def _check_history(iterations: int, states: int) -> int:
    if iterations * states > _HISTORY_LIMIT:
        raise ValueError(
            f"A history of {iterations:,} iterations × {states:,} states passes the limit of "
            f"{_HISTORY_LIMIT:,} values. Use a smaller model, a larger tolerance or a lower max_iterations."
        )
    return iterations


def _method(model: Dynamics, undiscounted: bool, name: str, sweeps: int) -> Method:
    """The fastest way is to sweep, and to solve outright whenever sweeping has cost as much as that would."""
    states, never = model.rewards.shape[1], np.iinfo(np.int32).max
    solve_after = {"value": never, "modified": never, "policy": 0}.get(name)
    if solve_after is None and linear.eliminates(model.transitions.band):
        name, solve_after = "policy", 0
    elif solve_after is None and states <= linear.LU_LIMIT:
        layout = model.transitions
        sweep_nanoseconds = 500 + layout.weights.size / len(model.rewards) / (
            8 if isinstance(layout, Dense) else 2
        )
        solve_after = max(2 * sweeps, min(states, 256) + int(states**3 / 30 / sweep_nanoseconds))
    elif solve_after is None:
        # GMRES is slow to compile, and gains nothing unless sweeps can need many thousands of rounds.
        patient = undiscounted or (not is_traced(model.gamma) and np.asarray(model.gamma) > 0.998)
        solve_after = 4000 if patient else never
    sweeps = 0 if name in ("value", "policy") else sweeps
    singles = np.int32(sweeps % SWEEPS_PER_CHECK) if sweeps % SWEEPS_PER_CHECK else None
    if undiscounted:  # Every part is needed there anyway, so all methods share one program.
        return Method(np.int32(sweeps), singles, np.int32(solve_after))
    return Method(
        np.int32(sweeps) if sweeps else None, singles, None if solve_after == never else np.int32(solve_after)
    )


@partial(placement.jit, static_argnums=4)
def _discounted(model: Dynamics, method: Method, goal: Goal, first: Any, keep: int) -> tuple[Solution, None]:
    model, goal = jax.lax.stop_gradient((model, goal))
    # A traced γ may turn out to be 1. Nothing can then be proven, and the values may be unbounded.
    limit = jnp.where(
        bounds.Rates.of(model).widened().most < 1, goal.max_iterations, _UNKNOWN_GAMMA_ITERATIONS
    )
    goal = goal._replace(max_iterations=jnp.minimum(limit, goal.max_iterations))
    end = iterate(model, method, goal, first, False, keep)
    q = bounds.shifted(model, end.q, end.estimate.shift)
    values, choice = model.best(q)
    policy = model.policy(choice)
    return Solution(values, q.T, policy, end.estimate.bound, end.converged, end.iterations, end.history), None


def _undiscounted(
    given: Dynamics, method: Method, goal: Goal, first: Any, keep: int
) -> tuple[Solution, Bool[Array, " S"] | None]:
    given, goal = jax.lax.stop_gradient((given, goal))
    given = episodic.with_least_rounding(given)
    model: Any = given if isinstance(given, Soft) else episodic.merge(given)
    first, stuck = episodic.proper_policy(model, first)
    _refuse(
        stuck,
        lambda s: (
            f"With gamma = 1 the value of state {s} is unbounded or undefined: no policy gets from there "
            "to an end of the episode, or to a place that pays nothing for ever. Mark the ends with "
            "terminated=, or use gamma < 1, backward_induction or relative_value_iteration."
        ),
    )

    def advance(problem: Dynamics, method: Method, residual: float, limit: Any, keep: int, doubt: str) -> Any:
        # A fault that cannot be raised must still stop the work.
        aim = Goal(goal.tolerance.dtype.type(residual), jnp.where(stuck < 0, limit, np.int32(1)))
        end = iterate(problem, method, aim, first, True, keep)
        _refuse(end.trap, lambda s: f"With gamma = 1 the value of state {s} is {doubt}. Use gamma < 1.")
        return end

    doubt = "unbounded or undefined: a policy can loop for ever from there without losing reward"
    end = advance(model, method, 0, goal.max_iterations, keep, doubt)
    doubt = (
        f"undefined, or beyond {goal.tolerance.dtype} to prove: a policy can loop for ever from there, "
        "and loses no more than rounding"
    )
    limit = jnp.where(end.converged, np.int32(_MAX_ITERATIONS["fastest"]), np.int32(1))
    if isinstance(model, Soft):
        steps = episodic.expected_steps(model, end)
    else:
        delay = episodic.delay_problem(model, end)
        steps = advance(delay, _method(model, True, "fastest", SWEEPS), 1 / 8, limit, 0, doubt).values
    return episodic.conclude(given, model, end, steps, goal.tolerance)


def _refuse(state: Int[Array, ""], complaint: Callable[[int], str]) -> None:
    if not is_traced(state) and int(state) >= 0:
        raise ConvergenceError(complaint(int(state)))


@jax.jit
def _with_gradients(model: Dynamics, solution: Solution, stays: Bool[Array, " S"] | None) -> Solution:
    """Differentiate through the Bellman equation of the final policy, not through the iterations."""
    band = model.transitions.band
    if isinstance(model, Soft):
        values = linear.implicit(lambda v: model.best(model.action_values(v))[0], solution.values, band)
        q = model.action_values(values)
        return solution.replace(values=values, action_values=q.T, policy=model.policy(model.best(q)[1]))
    chain = model.follow(solution.policy)

    def back_up(values: Values) -> Values:
        return chain.back_up(values) if stays is None else jnp.where(stays, 0, chain.back_up(values))

    values = linear.implicit(back_up, solution.values, band)
    return solution.replace(values=values, action_values=model.action_values(values).T)


def _explain(solution: Solution, tolerance: Any, limit: int) -> str:
    dtype, bound = solution.values.dtype, float(solution.error_bound)
    wider = " Make the model from float64 arrays." if dtype == np.float32 else ""
    if not np.isfinite(solution.values).all():
        return f"The values overflow {dtype}. Scale the rewards down, or lower gamma.{wider}"
    if int(solution.iterations) >= limit:
        return (
            f"After {limit:,} iterations the error may still be {bound:.3g}. "
            f"Raise max_iterations or tolerance, or let rljax.dp.solve pick the method.{wider}"
        )
    if not (np.isfinite(bound) and (tolerance is not None or bound < abs(solution.values).max() / 2)):
        return (
            f"Episodes last too long, at this gamma, for {dtype} to prove a useful bound. Lower gamma.{wider}"
        )
    asked = "" if tolerance is None else f", not the {float(tolerance):.3g} asked for"
    return f"In {dtype} the error could be proven only below {bound:.3g}{asked}. Raise tolerance.{wider}"
