"""The best reward per step, in the long run."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from rljax import placement
from rljax.branching import when
from rljax.config import Real, check_count, check_positive, is_traced
from rljax.dp import graph, linear
from rljax.dp.dynamics import ActionValues, Dynamics, Scalar, Values, largest, pick
from rljax.dp.iteration import DEFAULT_TOLERANCE
from rljax.dp.model import MDP
from rljax.dp.policies import check_model
from rljax.dp.precision import in_precision
from rljax.dp.solution import ConvergenceError


class AverageSolution(NamedTuple):
    gain: Float[Array, ""]
    """The reward per step."""
    bias: Float[Array, " S"]
    """How much more each state earns in all than state 0 does."""
    policy: Int[Array, " S"]
    error_bound: Float[Array, ""]
    """On the gain, from every state, rounding included."""
    converged: Bool[Array, ""]
    iterations: Int[Array, ""]


def relative_value_iteration(
    mdp: MDP, tolerance: Real | None = None, *, max_iterations: int = 1_000_000
) -> AverageSolution:
    """Solve gain + h = max (R + P h) (White 1963). γ is ignored, and an episode that ends starts again.

    The best gain lies between the least and the greatest entry of T h - h (Odoni 1969). Each step goes
    half way, so periodic models converge too. One whose gain depends on the state is refused.
    """
    aim = np.nan if tolerance is None else check_positive("tolerance", tolerance)
    limit = check_count("max_iterations", max_iterations)

    solution, unequal = in_precision(check_model(mdp).dtype, _solve, mdp.dynamics, mdp.start, aim, limit)
    if is_traced(solution) or solution.converged:
        return solution
    if min(unequal) >= 0:
        message = f"There is no one gain: state {unequal[0]} earns less per step than state {unequal[1]}."
        raise ConvergenceError(f"{message} Solve the parts of the model apart, or discount.", solution)
    raise ConvergenceError(
        f"After {int(solution.iterations):,} iterations in {mdp.dtype} the gain may still be off by "
        f"{float(solution.error_bound):.3g}. Raise tolerance or max_iterations.",
        solution,
    )


def _expect(model: Dynamics, start: Values, values: Values) -> ActionValues:
    return model.transitions.expect(values) + model.end_chance * jnp.dot(start, values, precision="highest")


@placement.jit
def _solve(given: Dynamics, first: Values, tolerance: Any, limit: Any) -> tuple[AverageSolution, Array]:
    model, start, tolerance = jax.lax.stop_gradient((given, first, tolerance))
    dtype = model.rewards.dtype
    if model.ending is not None:
        model = model.replace(terms=model.terms + (start > 0).sum().astype(dtype))

    def step(carry: tuple[AverageSolution, Array, Array]) -> tuple[AverageSolution, Array, Array]:
        before, unequal, _ = carry
        bias, iterations = before.bias, before.iterations + 1
        backed_up, action = model.best(model.rewards + _expect(model, start, bias))
        change = backed_up - bias
        low, high, rounding = change.min(), change.max(), model.rounding(largest(bias), largest(change))
        gain, bound = (low + high) / 2, (high - low) / 2 + rounding
        default = jnp.maximum(DEFAULT_TOLERANCE * jnp.minimum(1, abs(gain)), 2 * rounding)
        converged = bound <= jnp.where(jnp.isnan(tolerance), default, tolerance)
        due = (iterations >= 64) & (iterations & (iterations - 1) == 0)
        unequal = when(due, lambda _: _unequal(model, start, action, change - gain, rounding), unequal)
        stopped = converged | ~(high - low > rounding / 2) | (unequal.min() >= 0) | (iterations >= limit)
        bias = jnp.where(stopped, bias, bias + (change - change[0]) / 2)
        return AverageSolution(gain, bias, action, bound, converged, iterations), unequal, stopped

    zero, nothing = jnp.zeros((), dtype), jnp.zeros_like(model.rewards[0])
    blank = AverageSolution(zero, nothing, nothing.astype(jnp.int32), zero, jnp.bool(False), jnp.int32(0))
    solution, unequal, _ = jax.lax.while_loop(
        lambda carry: ~carry[2], step, (blank, jnp.full(2, -1, jnp.int32), jnp.bool(False))
    )

    def back_up(x: Values) -> Values:
        """The fixed point is bias + gain. This form contracts, as the linear solver needs."""
        return (x + pick(given.rewards + _expect(given, first, x), solution.policy) - x[0]) / 2

    x = linear.implicit(back_up, solution.bias + solution.gain, None)
    moves = x - jax.lax.stop_gradient(x)
    return solution._replace(gain=solution.gain + moves[0], bias=solution.bias + moves - moves[0]), unequal


def _unequal(
    model: Dynamics, start: Values, action: Int[Array, " S"], excess: Values, rounding: Scalar
) -> Int[Array, " 2"]:
    """Find a state that no policy gets out of the low changes, and one that `action` keeps in the high."""

    def by_any_action(found: Values) -> Values:
        return jnp.where(model.allowed, _expect(model, start, found), 0).max(0)

    poor = ~graph.spread(by_any_action, excess >= -rounding, excess.dtype)
    rich = ~graph.spread(lambda x: pick(_expect(model, start, x), action), excess <= rounding, excess.dtype)
    return jnp.stack([graph.first_of(poor), graph.first_of(rich)])
