"""Learning from whole episodes. Sutton & Barto (2018), chapter 5."""

from typing import Any, ClassVar, Literal, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, Key

from rljax import branching, ops
from rljax.agents.tabular.base import Control, Stepping, TabularState
from rljax.agents.tabular.credit import Visit
from rljax.agents.tabular.prediction import Prediction
from rljax.agents.tabular.stepwise import Moment
from rljax.agents.tabular.table import Table
from rljax.config import Real, check_switch, choice, count, is_traced, static
from rljax.faults import Faults
from rljax.kernels import RUNS_IN_TURN
from rljax.types import Spec


class Episodes(NamedTuple):
    """Each stream's episode so far."""

    visits: Visit
    length: Int[Array, " N"]
    first_visit: Int[Array, "S columns"] | None
    """Room to work out when a finished episode first came to each entry."""


class MonteCarlo(Stepping, kw_only=True):
    """Keeps an episode until it ends, and then moves the estimate of each visit towards its return."""

    runs_per_group: ClassVar[int] = RUNS_IN_TURN  # Side by side, all runs would wait at each episode's end.
    usual_decay: ClassVar[Real] = 1

    visits: Literal["first", "every"] = choice("first", "every")
    """Which of an episode's visits to an entry count."""
    importance: Literal["weighted", "ordinary"] = choice("weighted", "ordinary")
    """Off policy, whether importance ratios weigh the average, or scale each return."""
    max_episode_steps: int | None = count(None, high=10**7)
    """The longest episode to make room for; by default the environment's time limit."""

    def check_weighting(self, off_policy: bool) -> None:
        """A product of ratios has no bound, so a step in proportion to it would diverge."""
        averages = self.learning_rate is None and (
            self.decay is None or (not is_traced(self.decay) and self.decay == 1)
        )
        if off_policy and self.importance == "weighted" and not averages:
            raise ValueError(
                "Weighted importance sampling is an average, so it takes no learning_rate or decay. "
                "Leave them out, or pass importance='ordinary'."
            )

    def blank_state(self, spec: Spec, by_action: bool) -> TabularState:
        table = self.blank_table(spec, by_action=by_action, extra=1)
        longest = self.max_episode_steps or spec.time_limit
        if longest is None:
            raise ValueError(
                f"{type(self).__name__} learns from whole episodes, but this environment has no time limit. "
                "Set one, or pass max_episode_steps."
            )
        first_visit = jnp.zeros(table.values.shape, jnp.int32) if self.visits == "first" else None
        episodes = Episodes(
            Visit.blank(self.num_envs, longest), jnp.zeros(self.num_envs, jnp.int32), first_visit
        )
        return TabularState(table, episodes, spec)

    def learn_from(
        self, state: TabularState, now: Moment, visit: Visit, target: Float[Array, ""]
    ) -> tuple[TabularState, Faults]:
        """Store a visit. `target` is its return if the episode ends here, and bootstraps at a time-out."""
        visits, lengths, first_visit = state.notes
        time, room = jnp.where(now.step.first, 0, lengths[now.stream]), visits.reward.shape[1]
        visit = visit._replace(reward=jnp.where(now.step.ended, target, visit.reward))
        visits = jax.tree.map(lambda rows, new: rows.at[now.stream, time].set(new), visits, visit)
        length = jnp.where(now.step.ended & (time < room), time + 1, 0)

        def back_up(turn: Int[Array, ""], due: Bool[Array, ""], carry: Any) -> Any:
            """Replace each reward by its return, and its weight by the product of the later ratios."""
            visits, first_visit, later, later_ratios = carry
            t = jnp.where(due, length - 1 - turn, room)  # A write past the end is dropped.
            visit = jax.tree.map(lambda rows: rows[now.stream, t], visits)
            total = (visit.reward + self.gamma * later).astype(jnp.float32)
            visits = visits._replace(
                reward=visits.reward.at[now.stream, t].set(total),
                weight=visits.weight.at[now.stream, t].set(visit.weight * later_ratios),
            )
            if first_visit is not None:
                row = jnp.where(due, visit.state, len(first_visit))
                first_visit = first_visit.at[row, visit.column].set(t)
            return visits, first_visit, total, visit.ratio * later_ratios

        visits, first_visit, _, _ = branching.repeat(
            length, back_up, (visits, first_visit, jnp.float32(0), jnp.float32(1))
        )

        def average_in(t: Int[Array, ""], due: Bool[Array, ""], table: Table) -> Table:
            visit = jax.tree.map(lambda rows: rows[now.stream, t], visits)
            cell, total, weight = (visit.state, visit.column), visit.reward, visit.weight
            counts = due if first_visit is None else due & (first_visit[cell] == t)
            if self.importance == "ordinary":
                total, weight = weight * total, 1.0
            return table.moved(cell, total, self.step_size(now.clock), jnp.where(counts, weight, 0))

        table = branching.repeat(length, average_in, state.table)
        lengths = lengths.at[now.stream].set(jnp.minimum(time + 1, room))
        state = state.replace(table=table, notes=Episodes(visits, lengths, first_visit))
        return state, Faults(episode_overflow=time >= room)


class MonteCarloPrediction(MonteCarlo, Prediction, kw_only=True):
    """Tabular Monte Carlo, on or off policy, for the values of a given policy.

    V(s), or Q(s, a), is the average of the returns that followed it, or steps towards each.
    """

    def __post_init__(self) -> None:
        super().__post_init__()
        self.check_weighting(self.behaviour is not None)

    def init(self, key: Key[Array, ""], spec: Spec) -> TabularState:
        return self.blank_state(spec, by_action=self.predict == "q")

    def update(self, state: TabularState, now: Moment) -> tuple[TabularState, Faults]:
        visit, uncovered = self.visit(state, now)
        state, overflow = self.learn_from(state, now, visit, self.target(state, now))
        return state, uncovered | overflow


class MonteCarloControl(MonteCarlo, Control, kw_only=True):
    """Tabular Monte Carlo control, on or off policy: it acts on the average return of each action."""

    off_policy: bool = static(False, check_switch)
    """Whether to learn the greedy policy's values, by importance sampling, and not the exploring policy's."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.check_weighting(self.off_policy)

    def init(self, key: Key[Array, ""], spec: Spec) -> TabularState:
        return self.blank_state(spec, by_action=True)

    def update(self, state: TabularState, now: Moment) -> tuple[TabularState, Faults]:
        step, next_q, ratio = now.step, state.table.row(now.next_state), jnp.float32(1)
        next_probs = self.exploring(next_q, now.clock, step.next_allowed)
        if self.off_policy:
            next_probs = ops.greedy(next_q, step.next_allowed)
            probs = ops.greedy(state.table.row(now.state), step.allowed)
            ratio = ops.pick(probs, step.action) / jnp.exp(step.log_prob)
        target = ops.expected_sarsa_target(step.reward, next_q, next_probs, step.terminated, gamma=self.gamma)
        return self.learn_from(state, now, Visit.of(now, step.action, ratio), target)
