"""Passing a one-step target back to earlier steps: through a window of n steps, or along a trace."""

from typing import Any, Literal, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, Key

from rljax import branching
from rljax.agents.tabular.base import Stepping, TabularState
from rljax.agents.tabular.stepwise import Moment
from rljax.agents.tabular.table import Table
from rljax.config import Real, check_fraction, choice, count, real
from rljax.ops.updates import look_up, trace_update
from rljax.types import Spec


class Visit(NamedTuple):
    state: Int[Array, "..."]
    column: Int[Array, "..."]
    reward: Float[Array, "..."]
    ratio: Float[Array, "..."]
    """How much earlier steps learn from this one: an importance ratio, or 0 to cut the link."""
    weight: Float[Array, "..."]
    """How much this step's own estimate does."""

    @staticmethod
    def of(now: Moment, column: Any, ratio: Any = 1, weight: Any = 1) -> "Visit":
        reward, ratio, weight = (jnp.asarray(x, jnp.float32) for x in (now.step.reward, ratio, weight))
        return Visit(now.state, jnp.int32(column), reward, jnp.where(now.step.first, 0, ratio), weight)

    @staticmethod
    def blank(*shape: int) -> "Visit":
        return Visit(*[jnp.zeros(shape, jnp.int32)] * 2, *[jnp.zeros(shape, jnp.float32)] * 3)


class Recent(NamedTuple):
    """Each stream's latest visits, with the newest last."""

    visits: Visit
    waiting: Int[Array, " N"]
    """How many of them have not been learnt from."""
    trace: Float[Array, "N S columns"] | None


class Bootstrapping(Stepping, kw_only=True):
    """Temporal-difference learning. An agent gives the newest step's target, and this passes it back."""

    n_step: int = count(1, high=10_000)
    """Rewards to add up before bootstrapping."""
    lam: Real | None = real(None, check_fraction)
    """λ, for an eligibility trace. Each step then touches the whole table."""
    trace: Literal["accumulating", "replacing"] = choice("accumulating", "replacing")
    """Whether a visit adds 1 to its trace, or sets it to 1."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.n_step > 1 and self.lam is not None:
            raise ValueError("n_step and lam are two ways to look ahead. Give only one of them.")
        if self.trace != "accumulating" and self.lam is None:
            raise ValueError("There is no trace without lam. Pass that too.")

    def init(self, key: Key[Array, ""], spec: Spec, *, by_action: bool = True) -> TabularState:
        traces = 0 if self.lam is None else self.num_envs
        table = self.blank_table(spec, by_action=by_action, extra=traces)
        trace = jnp.zeros((traces, *table.values.shape), jnp.float32) if traces else None
        recent = Recent(Visit.blank(self.num_envs, self.n_step), jnp.zeros(self.num_envs, jnp.int32), trace)
        return TabularState(table, recent, spec)

    def remember(self, state: TabularState, now: Moment, visit: Visit) -> TabularState:
        visits, waiting, trace = state.notes
        visits = jax.tree.map(
            lambda rows, new: rows.at[now.stream].set(jnp.append(rows[now.stream, 1:], new)), visits, visit
        )
        waiting = waiting.at[now.stream].set(jnp.where(now.step.first, 0, waiting[now.stream]) + 1)
        return state.replace(notes=Recent(visits, waiting, trace))

    def pass_back(
        self, state: TabularState, now: Moment, target: Float[Array, ""], ready: Any, ended: Any
    ) -> TabularState:
        """Learn from the oldest visit if the window is full and `ready`, and from all if `ended`."""
        all_visits, waiting, traces = state.notes
        visits, held = jax.tree.map(lambda rows: rows[now.stream], all_visits), waiting[now.stream]
        due = jnp.where(ended, held, ready & (held == self.n_step))
        step_size, newest = self.step_size(now.clock), jax.tree.map(lambda row: row[-1], visits)
        cell = newest.state, newest.column
        if self.lam is not None:
            fading = jnp.where(due > 0, self.gamma * self.lam * newest.ratio, 1)
            trace = trace_update(
                traces[now.stream], cell, fading, replacing=self.trace == "replacing", weight=newest.weight
            )
            traces = traces.at[now.stream].set(jnp.where(due > 0, trace, traces[now.stream]))
            error = jnp.where(due > 0, target - look_up(state.table.values, *cell), 0)
            table = state.table.moved_along(trace, cell, error, step_size, due * newest.weight)
        elif self.n_step == 1:
            table = state.table.moved(cell, target, step_size, due * newest.weight)
        else:
            returns = self._returns(visits, target)

            def learn_from(turn: Int[Array, ""], wanted: Bool[Array, ""], table: Table) -> Table:
                visit, total = jax.tree.map(lambda row: row[self.n_step - held + turn], (visits, returns))
                return table.moved((visit.state, visit.column), total, step_size, wanted * visit.weight)

            table = branching.repeat(due, learn_from, state.table)
        return state.replace(table=table, notes=Recent(all_visits, waiting.at[now.stream].add(-due), traces))

    def learn_from(
        self, state: TabularState, now: Moment, visit: Visit, target: Float[Array, ""]
    ) -> TabularState:
        """Take in a step whose target is already known."""
        return self.pass_back(self.remember(state, now, visit), now, target, True, now.step.ended)

    def _returns(self, visits: Visit, newest_target: Float[Array, ""]) -> Float[Array, " n"]:
        """G[t] = reward[t] + γ ratio[t + 1] G[t + 1]."""

        def back_up(later: Array, step: tuple[Array, Array]) -> tuple[Array, Array]:
            total = step[0] + self.gamma * step[1] * later
            return total.astype(later.dtype), total

        steps = visits.reward[:-1], visits.ratio[1:]
        return jnp.append(
            jax.lax.scan(back_up, newest_target, steps, reverse=True, unroll=4)[1], newest_target
        )
