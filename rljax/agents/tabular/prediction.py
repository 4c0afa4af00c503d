"""Prediction: reading the values that a table holds for a given policy."""

from typing import Literal

from jaxtyping import Array, Float

from rljax import ops
from rljax.agents.tabular.base import Tabular, TabularState
from rljax.agents.tabular.credit import Visit
from rljax.agents.tabular.stepwise import Following, Moment
from rljax.agents.tabular.table import state_index
from rljax.config import choice
from rljax.faults import Faults
from rljax.types import Mask, Obs


class Prediction(Tabular, Following, kw_only=True):
    """Keeps a table of the values of `policy`."""

    predict: Literal["v", "q"] = choice("v", "q")
    """Whether to estimate the values of states, or of actions."""

    def action_values(self, state: TabularState, obs: Obs) -> Float[Array, "*batch actions"]:
        if self.predict != "q":
            raise ValueError(
                "This agent estimates the values of states. For those of actions, pass predict='q'."
            )
        return state.table.row(state_index(state.spec, obs))

    def values(self, state: TabularState, obs: Obs, allowed: Mask = None) -> Float[Array, "*batch"]:
        row = state.table.row(state_index(state.spec, obs))
        if self.predict == "v":
            return row[..., 0]
        return (self.probabilities(state, obs, allowed=allowed) * row).sum(-1)

    def visit(self, state: TabularState, now: Moment) -> tuple[Visit, Faults]:
        """Describe a step. An action's value assumes that action, so its own ratio does not count."""
        ratio, faults = self.importance_ratio(state, now.step)
        column, weight = (0, ratio) if self.predict == "v" else (now.step.action, 1)
        return Visit.of(now, column, ratio, weight), faults

    def target(self, state: TabularState, now: Moment) -> Float[Array, ""]:
        """r + γ V(s')."""
        next_value = self.values(state, now.step.next_obs, now.step.next_allowed)
        return ops.td_target(now.step.reward, next_value, now.step.terminated, gamma=self.gamma)
