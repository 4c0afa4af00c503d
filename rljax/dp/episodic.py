"""Solving without discounting.

A small residual proves nothing here, because a loop that pays nothing can hold any value. So such loops
are merged first. Every loop that is left must lose reward, which makes this a stochastic shortest path
problem (Bertsekas & Tsitsiklis 1991). The answer is then certified from above and from below.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Int

from rljax import placement
from rljax.config import is_traced
from rljax.dp import bounds, graph
from rljax.dp.dynamics import ActionValues, Chain, Dynamics, Scalar, Values, largest, pick
from rljax.dp.iteration import Progress
from rljax.dp.linear import solve_linear
from rljax.dp.solution import Solution


class Choice(NamedTuple):
    action: Int[Array, " S"]
    leader: Int[Array, " S"]
    """The state whose action is taken."""


class Merged(Dynamics):
    """A model whose zero-reward end components each act as one state.

    A member can reach any other for free, so it may take any member's way out. Staying inside for ever
    is worth 0, so the actions that do that have been changed to end the episode.
    """

    inside: Bool[Array, "A S"]
    component: Int[Array, " S"]

    def best(self, q: ActionValues, turn: Any = 0) -> tuple[Values, Choice]:
        # An episode that can end at no loss should.
        leaving, action = super().best(jnp.where(self.inside, -jnp.inf, q), turn)
        staying, inner = super().best(jnp.where(self.inside, q, -jnp.inf))
        own, action = jnp.maximum(leaving, staying), jnp.where(staying > leaving, inner, action)
        values = self._shared(own)
        return values, self._led_by(action, jnp.where(own == values, 1 + (leaving >= staying), 0))

    def choice(self, action: Int[Array, " S"]) -> Choice:
        """Begin by staying in every component, which ends at once."""
        member = self.inside.any(0)
        action = jnp.where(member, self.inside.argmax(0), action).astype(jnp.int32)
        return Choice(action, jnp.arange(len(action), dtype=jnp.int32))

    def policy(self, choice: Choice) -> Int[Array, " S"]:
        return choice.action

    def follow(self, choice: Choice) -> Chain:
        chain = super().follow(choice.action)
        rewards, ending = chain.rewards[choice.leader], chain.ending[choice.leader]
        return chain.replace(rewards=rewards, ending=ending, source=choice.leader)

    def _shared(self, numbers: Array) -> Array:
        return jax.ops.segment_max(numbers, self.component, len(numbers))[self.component]

    def _led_by(self, action: Int[Array, " S"], merit: Int[Array, " S"]) -> Choice:
        states = jnp.arange(len(action), dtype=jnp.int32)
        return Choice(action, self._shared(jnp.where(merit == self._shared(merit), states, 0)))


def resting_places(model: Dynamics) -> tuple[Bool[Array, "A S"], Int[Array, " S"]]:
    return graph.end_components(model, model.rewards == 0)


def stopping(model: Dynamics, stops: Bool[Array, "A S"]) -> Dynamics:
    """Make some actions end the episode."""
    layout = model.transitions
    layout = layout.replace(weights=jnp.where(layout.of_pair(stops), 0, layout.weights))
    return model.replace(transitions=layout, ending=jnp.where(stops, 1, model.end_chance))


@jax.jit
def with_least_rounding(model: Dynamics) -> Dynamics:
    """Give rounding a floor, far below every reward. Values of 0 would leave no room for a proof."""
    info, sizes = jnp.finfo(model.rewards.dtype), abs(model.rewards)
    smallest = sizes.min(where=sizes > 0, initial=1)
    return model.replace(cancelled=model.cancelled + info.eps * smallest)


@jax.jit
def ending_where_idle(model: Dynamics) -> Dynamics:
    """End the episode in states that go on for ever with no reward and no choice, and so with no entropy."""
    fixed = jax.lax.stop_gradient(model)
    return stopping(model, graph.end_components(fixed, (fixed.rewards == 0) & (fixed.allowed.sum(0) == 1))[0])


def merge(model: Dynamics) -> Merged:
    merged, layout = _merge(model), model.transitions
    if layout.band and (
        is_traced(merged) or (np.asarray(merged.component) != np.arange(layout.shape[1])).any()
    ):
        return merged.replace(transitions=merged.transitions.replace(band=None))  # A leader may be far off.
    return merged


@placement.jit
def _merge(model: Dynamics) -> Merged:
    inside, component = resting_places(model)
    return Merged(**vars(stopping(model, inside)), inside=inside, component=component)


@placement.jit
def proper_policy(
    model: Dynamics, preferred: Int[Array, " S"] | None
) -> tuple[Int[Array, " S"], Int[Array, ""]]:
    """Return actions that end every episode, `preferred` where they do; and a state where none can, or -1."""
    ends = jnp.zeros(model.rewards.shape[1], bool)
    if preferred is not None:
        chain = model.follow(model.choice(preferred))
        ends = graph.spread(chain.discount, chain.ending > 0, model.rewards.dtype)
    action, found = graph.quickest(model, model.allowed, ends)
    return action if preferred is None else jnp.where(ends, preferred, action), graph.first_of(~found)


def _margin(model: Dynamics, solved: Progress) -> Scalar:
    residual = largest(solved.backed_up - solved.values)
    return 4 * (residual + model.rounding(largest(solved.values), residual))


@placement.jit
def delay_problem(model: Dynamics, solved: Progress) -> Dynamics:
    """Pose the question of how long a policy can last while it loses no more than a margin a step."""
    return model.replace(rewards=1 + (solved.q - solved.values) / _margin(model, solved))


@placement.jit
def expected_steps(model: Dynamics, solved: Progress) -> Values:
    chain = model.follow(solved.choice)
    return solve_linear(chain.discount, jnp.ones_like(solved.values), chain.transitions.band)[0]


def _certify(model: Dynamics, solved: Progress, steps: Values) -> Scalar:
    """Bound the error by checking V ± margin × steps, or return infinity.

    If a backup lowers the upper guess, no policy earns more. If the policy ends, and its own backup
    raises the lower guess, it earns at least that.
    """
    slack, chain = _margin(model, solved) * steps, model.follow(solved.choice)
    upper, lower = solved.values + slack, solved.values - slack
    rounding = model.rounding(largest(solved.values) + slack.max(), _margin(model, solved))
    nothing_earns_more = model.best(model.action_values(upper))[0] + rounding < upper
    policy_ends = chain.discount(steps) * (1 + (model.terms + 3) * jnp.finfo(steps.dtype).eps) < steps
    policy_earns_it = chain.back_up(lower) - rounding > lower
    proven = (nothing_earns_more & policy_ends & policy_earns_it & (steps > 0)).all() & (model.gamma == 1)
    return jnp.where(proven, slack.max() + 2 * rounding, jnp.inf)


def _route(model: Dynamics, merged: Merged, choice: Choice) -> tuple[Int[Array, " S"], Bool[Array, " S"]]:
    """Turn a merged choice into actions that walk to each leader. Also tell which states stay for ever."""
    leads = choice.leader == jnp.arange(len(choice.leader))
    towards_leader, _ = graph.quickest(model, merged.inside, leads)
    stays = pick(merged.inside, choice.action)[choice.leader]
    return jnp.where(leads, choice.action, towards_leader), stays


@placement.jit
def conclude(
    given: Dynamics, model: Dynamics, solved: Progress, steps: Values, tolerance: Scalar
) -> tuple[Solution, Bool[Array, " S"] | None]:
    # Let rounding decide no tie, so that every method gives the first of the best actions.
    tied = solved.q >= solved.backed_up - 4 * jnp.finfo(steps.dtype).eps * abs(solved.backed_up)
    if isinstance(model, Merged):
        solved = solved._replace(choice=model.best(jnp.where(tied, solved.backed_up, solved.q))[1])
    bound, policy, stays = _certify(model, solved, steps), model.policy(solved.choice), None
    if isinstance(model, Merged):
        policy, stays = _route(given, model, solved.choice)
    informs = bounds.informs(bound, largest(solved.values) + model.cancelled)
    met = jnp.where(jnp.isnan(tolerance), solved.converged & informs, bound <= tolerance)
    q = given.action_values(solved.values)
    return Solution(solved.backed_up, q.T, policy, bound, met, solved.iterations, solved.history), stays
