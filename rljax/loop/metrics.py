"""Metrics summed over a window of blocks, in memory that does not depend on its length."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, Float, Int

from rljax.agents.protocol import State
from rljax.types import Count, Mean, Metrics, Transition

Measure = Callable[[State, Transition], dict[str, Any]]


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
    at_ends = jnp.stack([so_far.returns, so_far.lengths, jnp.ones_like(so_far.returns)], dtype=jnp.float32)
    returns, lengths, episodes = jnp.where(block.ended, at_ends, 0).sum((1, 2))
    return {
        "episode_return": Mean(returns, episodes),
        "episode_length": Mean(lengths, episodes),
        "episodes": Count(episodes),
    }


def measure_one(measure: Measure, state: State, transition: Transition) -> dict[str, Any]:
    values = measure(state, transition)
    if not isinstance(values, dict):
        raise TypeError(f"measure must return a dict of named values, but gave {type(values).__name__}.")
    return values


def measured(measure: Measure | None, state: State, block: Transition) -> Metrics:
    """Total the user's metrics over a block's transitions."""
    if measure is None:
        return {}

    def of_one(transition: Transition) -> dict[str, Mean | Count]:
        return {
            name: _as_metric(name, value) for name, value in measure_one(measure, state, transition).items()
        }

    return jax.tree.map(lambda parts: parts.sum((0, 1)), jax.vmap(jax.vmap(of_one))(block))


def _as_metric(name: str, value: Any) -> Mean | Count:
    metric = value if isinstance(value, Mean | Count) else Mean(value, 1)
    if isinstance(metric, Mean) and jnp.ndim(metric.weight):
        raise ValueError(f"Metric {name!r} must have one weight, but has shape {jnp.shape(metric.weight)}.")
    return type(metric)(*(jnp.asarray(part, jnp.float32) for part in metric))


class Totals(struct.PyTreeNode):
    """Every metric's total and weight in one vector, so that adding them up takes one kernel."""

    vector: Float[Array, "*windows M"]
    layout: tuple[tuple[str, tuple[int, ...], bool], ...] = struct.field(pytree_node=False)
    """Each metric's name and shape, and whether a weight follows it."""

    @staticmethod
    def of(*sources: dict[str, Any]) -> "Totals":
        merged: dict[str, Mean | Count] = {}
        for name, value in (item for source in sources for item in source.items()):
            if name in merged:
                raise ValueError(f"Two metrics are named {name!r}. Rename yours.")
            merged[name] = _as_metric(name, value)
        layout = tuple(
            (name, jnp.shape(metric.total), isinstance(metric, Mean)) for name, metric in merged.items()
        )
        return Totals(
            jnp.concatenate([part.ravel() for part in jax.tree.leaves(list(merged.values()))]), layout
        )

    def report(self) -> dict[str, Any]:
        """Return each metric's values. A mean of nothing is 0 / 0, which is NaN."""
        values, start = {}, 0
        for name, shape, weighted in self.layout:
            stop = start + math.prod(shape)
            total = self.vector[..., start:stop]
            value = total / self.vector[..., stop, None] if weighted else total
            values[name], start = value.reshape(total.shape[:-1] + shape), stop + weighted
        return values
