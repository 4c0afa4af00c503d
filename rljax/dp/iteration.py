"""Generalised policy iteration: the one loop behind value, policy and modified policy iteration."""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Int

from rljax import placement
from rljax.branching import when
from rljax.dp import bounds, graph
from rljax.dp.bounds import Estimate, Rates
from rljax.dp.dynamics import ActionValues, Chain, Dynamics, Scalar, Values, largest
from rljax.dp.linear import solve_linear
from rljax.dp.solution import History

Count = Int[Array, ""]

DEFAULT_TOLERANCE = 1e-8
SWEEPS_PER_CHECK = 4


class Method(NamedTuple):
    """How far each policy is evaluated. What is `None` is left out of the compiled program."""

    sweeps: Any = None
    """The most sweeps of the policy's chain between two improvements."""
    singles: Any = None
    """How many of those are left over from taking them several at a time."""
    solve_after: Any = None
    """Solve the policy's linear system whenever this many sweeps have been spent since the last time."""


class Goal(NamedTuple):
    tolerance: Any
    """On the error; without discounting, on the residual. NaN asks for the default."""
    max_iterations: Any


class Progress(NamedTuple):
    values: Values
    q: ActionValues
    backed_up: Values
    choice: Any
    span: Scalar
    least_span: Scalar
    rounding: Scalar
    estimate: Estimate
    iterations: Count
    stale: Count
    """Iterations since the span last fell."""
    sweeps: Count
    """Spent since the last linear solve."""
    trap: Count
    """Without discounting, a state in a loop that does not lose reward; otherwise -1."""
    converged: Bool[Array, ""]
    stopped: Bool[Array, ""]
    history: History | None


def _iterate(
    model: Dynamics, method: Method, goal: Goal, first: Int[Array, " S"] | None, undiscounted: bool, keep: int
) -> Progress:
    """Improve and evaluate in turns, from the actions `first` or the greedy ones, recording `keep` turns.

    Without discounting `first` must end every episode. It is evaluated exactly, and from there the
    values only rise, so a greedy policy that never ends has found a loop that does not lose.
    """
    rates, dtype = Rates.of(model), model.rewards.dtype
    eps = jnp.finfo(dtype).eps

    def middle(values: Values) -> Scalar:
        """A constant to take off, if that makes the numbers, and so the rounding, much smaller.

        The bounds hold for any values. A history shows them as the textbook has them.
        """
        low, high = values.min(), values.max()
        worthwhile = rates.endless & (not (undiscounted or keep)) & (abs(high + low) > 2 * (high - low))
        return jnp.where(worthwhile, (high + low) / 2, 0)

    def evaluate(now: Progress) -> Progress:
        # Rounding can keep a periodic chain swinging for ever. Half a step ends that.
        step = jnp.where(now.stale > 0, 0.5, 1).astype(dtype)
        before, after, sweeps, failed = now.values, now.backed_up, now.sweeps, jnp.bool(False)
        exact = jnp.bool(False)
        if method.sweeps is not None or method.solve_after is not None:
            chain = model.follow(now.choice)
        if method.solve_after is not None:
            exact = (now.sweeps >= method.solve_after) | (undiscounted & (now.iterations == 0))
        if undiscounted:
            due = exact | (now.iterations & (now.iterations - 1) == 0)
            now = now._replace(trap=when(due, lambda _: _find_trap(model, chain, now), now.trap))
        if method.sweeps is not None:
            # The policy may yet change. The cheaper it is to find that out, the sooner to look.
            enough = jnp.fmax(
                min(0.1, 0.4 / len(model.rewards)) * now.span, (1 - rates.most) * goal.tolerance
            )
            swinging = (now.stale > 8) & (now.span < 256 * now.rounding)
            limit = jnp.where(exact | swinging, 0, method.sweeps)
            if method.singles is not None:
                singles = jnp.minimum(limit, method.singles)
                before, after = jax.lax.fori_loop(
                    0, singles, lambda _, c: (c[1], chain.back_up(c[1])), (before, after)
                )
                limit -= singles
            before, after, spent = _sweep(chain, rates, before, after, enough, limit)
            sweeps += spent + 1
        values = after - (1 - step) * (after - before)
        if method.solve_after is not None:

            def solve(_: Any) -> tuple[Values, Bool[Array, ""]]:
                change = now.backed_up - now.values
                correction, solved = solve_linear(
                    chain.discount, change - middle(change), chain.transitions.band
                )
                return now.values + correction, ~solved & (now.stale > 2)  # Part of the way may do.

            values, failed = when(exact & (now.trap < 0), solve, (values, failed))
            sweeps = jnp.where(exact, 0, sweeps)
        return now._replace(values=values, sweeps=sweeps, stopped=failed | (now.trap >= 0))

    def improve(now: Progress) -> Progress:
        extremes = jnp.stack([now.values.min(), now.values.max()]) - middle(now.values)
        now = now._replace(values=now.values - middle(now.values))
        iterations, q = now.iterations + 1, model.action_values(now.values)
        # Taking tied actions in turns lets news of a distant reward spread in every direction.
        backed_up, choice = model.best(q, iterations)
        change = backed_up - now.values
        span, residual, size = rates.span(change), largest(change), largest(extremes)
        rounding = model.rounding(size, residual)
        stale = jnp.where(span < now.least_span, 0, now.stale + 1)
        at_floor = span <= 4 * rounding
        spent = (span <= eps * (size + residual + model.cancelled)) | (
            at_floor & (stale > 8 + iterations // 8)
        )
        estimate = bounds.estimate(model, rates, change, rounding, 2 * eps * size)
        if undiscounted:
            met = residual <= goal.tolerance
            converged = met | at_floor
        else:
            scale = largest(extremes + estimate.shift)
            default = DEFAULT_TOLERANCE * jnp.minimum(1, scale)
            met = estimate.bound <= jnp.where(jnp.isnan(goal.tolerance), default, goal.tolerance)
            informs = bounds.informs(estimate.bound, scale + size + model.cancelled)
            converged = met | (jnp.isnan(goal.tolerance) & at_floor & informs)
        stopped = now.stopped | met | spent | ~jnp.isfinite(span) | (iterations >= goal.max_iterations)
        history = now.history and _record(
            now, History(residual, estimate.bound, now.values, model.policy(now.choice))
        )
        least = jnp.minimum(span, now.least_span)
        return Progress(
            now.values, q, backed_up, choice, span, least, rounding, estimate,
            iterations, stale, now.sweeps, now.trap, converged, stopped, history,
        )  # fmt: skip

    backed_up, choice = model.best(model.rewards)
    if first is not None:
        choice = model.choice(first)
        backed_up = model.follow(choice).rewards
    zero, unknown, no = jnp.int32(0), jnp.array(jnp.inf, dtype), jnp.bool(False)
    history = History.blank(keep, backed_up, model.policy(choice)) if keep else None
    start = Progress(
        jnp.zeros_like(backed_up), model.rewards, backed_up, choice, rates.span(backed_up), unknown, unknown,
        Estimate(unknown, unknown), zero, zero, zero, zero - 1, no, no, history,
    )  # fmt: skip
    return jax.lax.while_loop(lambda now: ~now.stopped, lambda now: improve(evaluate(now)), start)


def _sweep(
    chain: Chain, rates: Rates, before: Values, after: Values, enough: Scalar, limit: Count
) -> tuple[Values, Values, Count]:
    """Back up under one policy until the change is small `enough`. Return the last two values."""

    def twice(_: Any, latest: tuple[Values, Values]) -> tuple[Values, Values]:
        # Two sweeps swap buffers without a copy. Without the barrier, the second would recompute the first.
        between = jax.lax.optimization_barrier(chain.back_up(latest[1]))
        return between, chain.back_up(between)

    def several(carry: tuple[Values, Values, Count, Scalar]) -> tuple[Values, Values, Count, Scalar]:
        before, after = jax.lax.fori_loop(0, SWEEPS_PER_CHECK // 2, twice, carry[:2])
        return before, after, carry[2] + SWEEPS_PER_CHECK, rates.span(after - before)

    start = before, after, jnp.int32(0), jnp.full_like(enough, jnp.inf)
    return jax.lax.while_loop(lambda c: (c[2] < limit) & (c[3] > enough), several, start)[:3]


def _find_trap(model: Dynamics, chain: Chain, now: Progress) -> Count:
    """Find a state from which the policy never ends, and never meets a value that is falling."""
    change = now.backed_up - now.values
    escapes = (chain.ending > 0) | (change < -model.rounding(largest(now.values), largest(change)))
    return graph.first_of(~graph.spread(chain.discount, escapes, change.dtype))


def _record(now: Progress, entry: History) -> History:
    return jax.tree.map(lambda all_, one: all_.at[now.iterations].set(one), now.history, entry)


@partial(placement.jit, static_argnums=(4, 5))
def iterate(
    model: Dynamics, method: Method, goal: Goal, first: Int[Array, " S"] | None, undiscounted: bool, keep: int
) -> Progress:
    loop = placement.in_cache(partial(_iterate, undiscounted=undiscounted, keep=keep))
    return loop(model, method, goal, first)
