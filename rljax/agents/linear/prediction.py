"""The values of a given policy, with linear features (Sutton & Barto 2018, sections 11.7, 12.2 and 12.11)."""

from typing import ClassVar

import jax.numpy as jnp
from jaxtyping import Array, Float, Key

from rljax import ops
from rljax.agents.linear.base import LinearState, SemiGradient, estimate
from rljax.agents.tabular.stepwise import Following, Moment
from rljax.faults import Faults
from rljax.kernels import stored
from rljax.linear.vectors import Vector
from rljax.schedules import Rate, rate, value_at
from rljax.types import Obs, Spec

_TIME_SCALES = 10  # How much faster TDC's secondary weights learn by default.


class _Prediction(SemiGradient, Following, kw_only=True):
    by_action: ClassVar[bool] = False

    def values(self, state: LinearState, obs: Obs) -> Float[Array, "*batch"]:
        return self.estimates(state, obs)

    def error_and_trace(self, state: LinearState, now: Moment) -> tuple[LinearState, Array, Vector, Faults]:
        """δ = r + γ V(s') - V(s), and z ← ρ (γλ z + φ)."""
        step, (ratio, faults) = now.step, self.importance_ratio(state, now.step)
        next_value = estimate(state.weights, now.next_state)
        target = ops.td_target(step.reward, next_value, step.terminated, gamma=self.gamma)
        error = target - estimate(state.weights, now.state)
        state, trace = self.visit(state, now, now.state.scaled(ratio), link=ratio)
        return state, error, trace, faults


class LinearTD(_Prediction, kw_only=True):
    """Semi-gradient TD(0) or TD(λ), for the values of a given policy.

    w ← w + α δ z. Off policy, each step is weighed by its importance ratio, and the weights can diverge.
    """

    def update(self, state: LinearState, now: Moment) -> tuple[LinearState, Faults]:
        state, error, trace, faults = self.error_and_trace(state, now)
        return self.moved(state, now, trace, error), faults


class TDC(_Prediction, kw_only=True):
    """TD with gradient correction, which stays stable off policy; with lam, GTD(λ).

    w ← w + α (δ z - γ (1 - λ) (z·h) φ') and h ← h + β (δ z - (h·φ) φ). The secondary weights h, which are
    `state.notes`, learn to predict δ from φ.
    """

    secondary_rate: Rate | None = rate(None)
    """The step size β. Without one, it is the usual step size, and without learning_rate α is a tenth."""

    def init(self, key: Key[Array, ""], spec: Spec) -> LinearState:
        state = super().init(key, spec)
        return state.replace(notes=jnp.zeros_like(state.weights))

    def step_size(self, state: LinearState, now: Moment) -> Float[Array, ""]:
        return super().step_size(state, now) / (_TIME_SCALES if self.learning_rate is None else 1)

    def update(self, state: LinearState, now: Moment) -> tuple[LinearState, Faults]:
        state, error, trace, faults = self.error_and_trace(state, now)
        h, given = state.notes, self.secondary_rate
        beta = self.usual_step(state) if given is None else value_at(given, now.clock)
        # A time-out cuts the trace, so there the whole of the return is bootstrapped.
        bootstrapped = 1 if self.lam is None else jnp.where(now.step.truncated, 1, 1 - self.lam)
        # Made together, both reads of h come before its write, which can then be in place.
        correction, towards, away = stored(
            (self.gamma * bootstrapped * trace.dot(h), beta * error, beta * now.state.dot(h))
        )
        state = self.moved(self.moved(state, now, trace, error), now, now.next_state, -correction)
        return state.replace(notes=now.state.added_to(trace.added_to(h, towards), -away)), faults
