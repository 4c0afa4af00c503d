"""Metrics summed over a window of blocks, in memory that does not depend on its length."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax.flatten_util import ravel_pytree
from jaxtyping import Array, Float, Int

from rljax.agents.protocol import State
from rljax.types import Count, Mean, Metrics, Transition

Measure = Callable[[State, Transition], dict[str, Any]]
Totals = dict[str, Mean | Count]


class Scoreboard(NamedTuple):
    """The undiscounted return and the length of each environment's current episode."""

    returns: Float[Array, " N"]
    lengths: Int[Array, " N"]

    @staticmethod
    def blank(n: int) -> "Scoreboard":
        return Scoreboard(jnp.zeros(n, jnp.float32), jnp.zeros(n, jnp.int32))

    def record(self, step: Transition) -> tuple["Scoreboard", "Scoreboard"]:
        """Return the board for the next step, and the one that includes this step."""
        so_far = Scoreboard(self.returns + step.reward, self.lengths + 1)
        return jax.tree.map(lambda x: jnp.where(step.ended, 0, x), so_far), so_far


def episode_metrics(so_far: Scoreboard, block: Transition) -> Metrics:
    episodes = block.ended.sum()
    returns, lengths = (jnp.where(block.ended, x.astype(jnp.float32), 0).sum() for x in so_far)
    return {
        "episode_return": Mean(returns, episodes),
        "episode_length": Mean(lengths, episodes),
        "episodes": Count(episodes),
    }


def measured(measure: Measure | None, state: State, block: Transition) -> Metrics:
    """Average the user's metrics over a block's transitions."""
    if measure is None:
        return {}

    def of_one(transition: Transition) -> dict[str, Array]:
        values = measure(state, transition)
        if not isinstance(values, dict):
            raise TypeError(f"measure must return a dict of named values, but gave {type(values).__name__}.")
        return {name: jnp.asarray(value, jnp.float32) for name, value in values.items()}

    return {name: values.mean((0, 1)) for name, values in jax.vmap(jax.vmap(of_one))(block).items()}


def merge(*sources: dict[str, Any]) -> Totals:
    totals: Totals = {}
    for source in sources:
        for name, value in source.items():
            if name in totals:
                raise ValueError(f"Two metrics are named {name!r}. Rename yours.")
            metric = value if isinstance(value, Mean | Count) else Mean(value, 1)
            totals[name] = type(metric)(*(jnp.asarray(part, jnp.float32) for part in metric))
    return totals


class Tally(NamedTuple):
    """A compensated (Kahan) sum of all the totals, since plain float32 stops counting at 2^24."""

    sums: Float[Array, " M"]
    lost: Float[Array, " M"]

    @staticmethod
    def blank(like: Totals) -> "Tally":
        zeros = jnp.zeros(sum(leaf.size for leaf in jax.tree.leaves(like)), jnp.float32)
        return Tally(zeros, zeros)

    def add(self, totals: Totals) -> "Tally":
        owed = ravel_pytree(totals)[0] + self.lost
        sums = self.sums + owed
        return Tally(sums, jnp.where(jnp.isfinite(sums), owed - (sums - self.sums), 0))

    def totals(self, like: Totals) -> Totals:
        unravel = ravel_pytree(jax.tree.map(jnp.zeros_like, like))[1]
        return unravel(self.sums + self.lost)


def report(totals: Totals) -> dict[str, Any]:
    """Turn totals with any leading axes into values. A mean of nothing is 0 / 0, which is NaN."""

    def value(metric: Any) -> Any:
        if isinstance(metric, Count):
            return metric.total
        return (metric.total.T / metric.weight.T).T  # Transposed, the leading axes broadcast.

    return {name: value(metric) for name, metric in totals.items()}
