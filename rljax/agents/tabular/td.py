"""Temporal-difference prediction (Sutton 1988)."""

from jaxtyping import Array, Key

from rljax.agents.tabular.base import TabularState
from rljax.agents.tabular.credit import Bootstrapping
from rljax.agents.tabular.prediction import Prediction
from rljax.agents.tabular.stepwise import Moment
from rljax.faults import Faults
from rljax.types import Spec


class TDPrediction(Bootstrapping, Prediction, kw_only=True):
    """Tabular TD(0), n-step TD or TD(λ), for the values of a given policy.

    V(s), or Q(s, a), moves towards r + γ V(s'). Off policy, each step is weighed by its importance ratio.
    """

    def init(self, key: Key[Array, ""], spec: Spec, *, by_action: bool = True) -> TabularState:
        return super().init(key, spec, by_action=self.predict == "q")

    def update(self, state: TabularState, now: Moment) -> tuple[TabularState, Faults]:
        visit, faults = self.visit(state, now)
        return self.learn_from(state, now, visit, self.target(state, now)), faults
