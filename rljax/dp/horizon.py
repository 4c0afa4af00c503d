"""Planning for a fixed number of steps."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from rljax import placement
from rljax.config import check_count, is_traced
from rljax.dp.dynamics import Dynamics, Scalar, Values, largest, pick
from rljax.dp.model import MDP
from rljax.dp.policies import check_model, take_values
from rljax.dp.precision import in_precision
from rljax.dp.solution import ConvergenceError, Plan

_PLAN_LIMIT = 10**9  # Values, summed over the steps.


def backward_induction(mdp: MDP, horizon: int, *, final_values: Any = None) -> Plan:
    """Find the best action for each step and state, from the last step back. Any γ up to 1 will do.

    `final_values` [S] is what a state is worth if the episode is still going after `horizon` steps.
    """
    states, horizon = check_model(mdp).num_states, check_count("horizon", horizon, 0)
    if horizon * states > _PLAN_LIMIT:
        raise ValueError(
            f"A plan of {horizon:,} steps × {states:,} states passes the limit of {_PLAN_LIMIT:,} values. "
            "Shorten the horizon, or loop over bellman_optimality and keep only what you need."
        )
    if final_values is not None:
        final_values = take_values(mdp, "final_values", final_values, S=(states,))
    return in_precision(
        mdp.dtype, lambda *model: finite(induct(*model, horizon, True)), mdp.dynamics, final_values
    )


def finite(plan: Plan) -> Plan:
    if not is_traced(plan) and not np.isfinite(plan.error_bound):
        raise ConvergenceError(f"The values overflow {plan.values.dtype}. Scale the rewards down.", plan)
    return plan


@partial(placement.jit, static_argnums=(2, 3))
def induct(model: Dynamics, final: Values | None, horizon: int, every_step: bool) -> Plan:
    """Return the whole plan, or only the first step's values."""

    @jax.checkpoint  # A gradient then keeps one value for each state and step, not one for each transition.
    def back_up(later: tuple[Values, Scalar], _: None) -> tuple[tuple[Values, Scalar], Any]:
        q = model.action_values(later[0])
        action = model.best(jax.lax.stop_gradient(q))[1]
        values = pick(q, action)
        # Each step's error is passed on, shrunk by γ. Taking the largest so far covers the later steps too.
        error = model.gamma * later[1] + model.rounding(largest(later[0]), largest(values - later[0]))
        error = jax.lax.stop_gradient(jnp.maximum(error, later[1]))
        return (values, error), (values, action) if every_step else (None, None)

    final = jnp.zeros_like(model.rewards[0]) if final is None else final
    start = final, jnp.zeros((), final.dtype)
    (first, error), (values, policy) = jax.lax.scan(back_up, start, length=horizon, reverse=True)
    return Plan(jnp.concatenate([values, final[None]]) if every_step else first, policy, error)
