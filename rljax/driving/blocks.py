"""From a simulator's steps to blocks in which every row is a real transition."""

from collections import deque
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Bool

from rljax.faults import FaultError
from rljax.simulators.protocol import Step, View
from rljax.types import Decision, Memory, Transition

_MOST_WAITING = 10_000


class Row(NamedTuple):
    """One step of every stream, with the memory that the policy had before it."""

    transition: Transition
    memory: Memory


def transition_of(view: View, first: Bool[np.ndarray, " N"], decision: Decision, step: Step) -> Transition:
    (obs, allowed), (next_obs, next_allowed) = view, step.reached
    arrays: Any = (
        obs,
        np.asarray(decision.action),
        np.asarray(decision.log_prob),
        step.reward,
        next_obs,
        first,
    )
    return Transition._make((*arrays, step.terminated, step.truncated, allowed, next_allowed))


class Blocks:
    """A copy that spends a step on its reset falls behind, so the others' steps wait for the next block."""

    def __init__(self, unroll: int, streams: int) -> None:
        self._unroll = unroll
        self._in_step: list[Row] = []
        self._waiting = [deque[Row]() for _ in range(streams)]

    def add(self, row: Row, real: Bool[np.ndarray, " N"] | None) -> tuple[Transition, Memory] | None:
        """Return a block and the memory at its start, if this row completes one."""
        if real is None:
            self._in_step.append(row)
            if len(self._in_step) < self._unroll:
                return None
            rows, self._in_step = self._in_step, []
            return jax.tree.map(_stacked, *[row.transition for row in rows]), rows[0].memory
        for stream in real.nonzero()[0].tolist():
            self._waiting[stream].append(row)
        if min(map(len, self._waiting)) < self._unroll:
            return None
        if max(map(len, self._waiting)) > self._unroll + _MOST_WAITING:
            raise FaultError(
                f"Some copies reset so much more often than others that they are {_MOST_WAITING:,} steps "
                "behind. Make the vector environment with autoreset_mode='SameStep'."
            )
        rows = [stream.popleft() for _ in range(self._unroll) for stream in self._waiting]
        n = len(self._waiting)

        def gathered(*arrays: Any) -> np.ndarray:
            own = np.array([np.asarray(array)[i % n] for i, array in enumerate(arrays)])
            return own.reshape(-1, n, *own.shape[1:])

        memory = jax.tree.map(lambda *arrays: gathered(*arrays)[0], *(row.memory for row in rows[:n]))
        return jax.tree.map(gathered, *(row.transition for row in rows)), memory


def _stacked(*arrays: np.ndarray) -> np.ndarray:
    return np.array(arrays) if len(arrays) > 1 else arrays[0][None]
