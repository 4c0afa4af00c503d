"""Off-policy temporal-difference control (Watkins 1989; van Hasselt 2010)."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Key

from rljax import ops
from rljax.agents.tabular.base import Control, Stepping, TabularState
from rljax.agents.tabular.credit import Bootstrapping, Visit
from rljax.agents.tabular.stepwise import Moment, draw
from rljax.agents.tabular.table import state_index
from rljax.types import Obs, Spec


class QLearning(Bootstrapping, Control, kw_only=True):
    """Tabular Q-learning, which learns the best policy's values whatever it does; with lam, Watkins's Q(λ).

    Q(s, a) moves towards r + γ max Q(s', ·). An action that is not greedy cuts the trace.
    """

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.n_step > 1:
            raise ValueError("n_step returns would include exploring actions. Use lam, or ExpectedSarsa.")

    def update(self, state: TabularState, now: Moment) -> TabularState:
        step, next_q = now.step, state.table.row(now.next_state)
        target = ops.q_learning_target(
            step.reward, next_q, step.terminated, gamma=self.gamma, next_allowed=step.next_allowed
        )
        greedy = (
            self.lam is None
            or ops.pick(ops.greedy(state.table.row(now.state), step.allowed), step.action) > 0
        )
        return self.learn_from(state, now, Visit.of(now, step.action, ratio=greedy), target)


class DoubleQLearning(Stepping, Control, kw_only=True):
    """Tabular Double Q-learning, which does not mistake lucky estimates for good actions.

    A coin picks one of two tables. It chooses the best next action, and the other says what that is worth.
    The agent acts on their mean.
    """

    def init(self, key: Key[Array, ""], spec: Spec) -> TabularState:
        return TabularState(self.blank_table(spec, copies=2), None, spec)

    def action_values(self, state: TabularState, obs: Obs) -> Float[Array, "*batch actions"]:
        first = 2 * state_index(state.spec, obs)  # A state's two rows are neighbours.
        return (state.table.row(first) + state.table.row(first + 1)) / 2

    def update(self, state: TabularState, now: Moment) -> TabularState:
        step, (coin_key, tie_key) = now.step, jax.random.split(now.key)
        own = jax.random.bernoulli(coin_key).astype(jnp.int32)
        best = draw(tie_key, ops.greedy(state.table.row(2 * now.next_state + own), step.next_allowed))
        second_opinion = ops.pick(state.table.row(2 * now.next_state + 1 - own), best)
        target = ops.td_target(step.reward, second_opinion, step.terminated, gamma=self.gamma)
        table = state.table.moved((2 * now.state + own, step.action), target, self.step_size(now.clock))
        return state.replace(table=table)
