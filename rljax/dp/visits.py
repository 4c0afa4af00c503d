"""Where a policy spends its time."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from rljax import inputs, placement
from rljax.branching import when
from rljax.config import check_switch, is_traced
from rljax.dp import graph, linear
from rljax.dp.dynamics import Dynamics, Values
from rljax.dp.model import MDP
from rljax.dp.policies import check_model, take_policy, working_dtype
from rljax.dp.precision import in_precision
from rljax.dp.solution import ConvergenceError


def occupancy(mdp: MDP, policy: Any, *, start: Any = None, normalise: bool = False) -> Float[Array, " S"]:
    """Return the discounted visits to each state, d(s) = Σ γ^t Pr(the step at time t is taken from s).

    Weighing the policy's rewards by them gives its value at the start. With γ = 1 a state that is
    visited for ever gets infinity. `normalise` makes them sum to 1; `start` replaces the model's own.
    """
    checks, normalise = inputs.Checks(), check_switch("normalise", normalise)
    policy = take_policy(check_model(mdp), policy, checks)
    if start is not None:
        start = inputs.distribution("start", start, mdp.num_states, working_dtype(mdp), checks)
    first = mdp.start if start is None else start
    visits = checks.spoil(in_precision(mdp.dtype, _visits, mdp.dynamics, policy, first))
    if not is_traced(visits) and np.isnan(visits).any():
        raise ConvergenceError(
            f"Episodes last too long, at this gamma, to count visits in {mdp.dtype}. Lower gamma."
        )
    if normalise and not is_traced(visits) and np.isinf(visits).any():
        state = np.isinf(visits).argmax()
        raise ConvergenceError(
            f"With gamma = 1 state {state} is visited for ever, so the visits have no sum."
        )
    return visits / visits.sum() if normalise else visits


@placement.jit
def _visits(model: Dynamics, policy: Array, start: Values) -> Values:
    malformed, model = jnp.isnan(model.rewards).any(), model.under(policy)
    chain = model.follow(jnp.zeros(len(start), jnp.int32))
    fixed = jax.lax.stop_gradient(model)
    endless = when(
        fixed.gamma == 1,
        lambda _: graph.end_components(fixed, fixed.allowed)[0][0],
        jnp.zeros(len(start), bool),
    )

    def forward(visits: Values) -> Values:
        return jax.linear_transpose(chain.discount, start)(visits)[0]

    # Counting only the arrivals in an endless class keeps the system regular.
    visits = linear.invert(lambda d: d - forward(jnp.where(endless, 0, d)), start, model.transitions.band)
    still = jax.lax.stop_gradient(chain).discount

    def reachable(_: Array) -> Array:
        return graph.spread(lambda d: jax.linear_transpose(still, d)(d)[0], start > 0, start.dtype)

    return jnp.where(
        endless & when(endless.any(), reachable, endless), jnp.inf, jnp.where(malformed, jnp.nan, visits)
    )
