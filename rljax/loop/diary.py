"""The first episodes of a run, one by one."""

from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jaxtyping import Array, Float, Int

from rljax.agents.protocol import State
from rljax.loop.metrics import Measure, Totals, measure_one
from rljax.types import Count, Mean, Transition


class Diary(struct.PyTreeNode):
    """Row `k * N + n` is the kth episode of stream n. By time of finishing, short ones would lead."""

    finished: Totals
    running: Float[Array, "N M"]
    counts: Int[Array, " N"]

    @staticmethod
    def blank(episodes: int, measure: Measure | None, state: State, block: Transition) -> "Diary":
        """Take the shapes of a state and a block."""
        like = jax.eval_shape(lambda *shapes: _entries(measure, *shapes)[0], state, block)
        _, streams, width = like.vector.shape
        finished = like.replace(vector=jnp.full((episodes, width), jnp.nan, jnp.float32))
        return Diary(finished, jnp.zeros((streams, width), jnp.float32), jnp.zeros(streams, jnp.int32))

    def record(self, measure: Measure | None, state: State, block: Transition) -> Self:
        entries, summed = _entries(measure, state, block)
        episodes, streams = len(self.finished.vector), len(self.counts)

        def write(carry: Any, step: Any) -> tuple[Any, None]:
            (rows, running, counts), (entry, ended, adds_up) = carry, step
            running = jnp.where(adds_up, running, 0) + entry
            row = jnp.where(ended, counts * streams + jnp.arange(streams), episodes)
            rows = rows.at[row].set(running, mode="drop")
            counts = jnp.minimum(counts + ended, -(-episodes // streams))
            return (rows, jnp.where(ended[:, None], 0, running), counts), None

        carry = self.finished.vector, self.running, self.counts
        (rows, running, counts), _ = jax.lax.scan(write, carry, (entries.vector, block.ended, summed))
        return self.replace(finished=self.finished.replace(vector=rows), running=running, counts=counts)


def _entries(measure: Measure | None, state: State, block: Transition) -> tuple[Totals, Array]:
    """Return each step's numbers, and which add up over an episode. A bare value is the last step's."""

    def of_one(step: Transition) -> tuple[Totals, Array]:
        own = {"episode_return": Count(step.reward), "episode_length": Count(1)}
        values = measure_one(measure, state, step) if measure else {}
        totals, kinds = Totals.of(own, values), [*own.values(), *values.values()]
        sizes = [int(np.prod(shape)) + weighted for _, shape, weighted in totals.layout]
        return totals, jnp.asarray(np.repeat([isinstance(kind, Mean | Count) for kind in kinds], sizes))

    return jax.vmap(jax.vmap(of_one))(block)
