"""mdpax's value iteration, on the model that rljax's contender saved."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from benchmarks.harness import Job
from benchmarks.planning import GAMMA, TOLERANCE
from benchmarks.planning.saved import checked, load


def value_iteration() -> Job | None:
    from mdpax.core.problem import Problem
    from mdpax.solvers.value_iteration import ValueIteration

    jax.config.update("jax_enable_x64", True)
    matrix, rewards = load()
    counts = np.diff(matrix.indptr)
    if int(counts.max()) * len(counts) > 20 * matrix.nnz:
        return None  # Every pair gets as many random events as the widest one.
    used = np.arange(counts.max()) < counts[:, None]
    successors, chances = np.zeros(used.shape, np.int32), np.zeros(used.shape)
    successors[used], chances[used] = matrix.indices, matrix.data
    chances[counts == 0, 0] = 1
    successors, chances = (jnp.asarray(table.reshape(*rewards.shape, -1)) for table in (successors, chances))
    pays = jnp.asarray(np.maximum(rewards, -1e9))

    def numbered(count: int) -> Any:
        return lambda _: jnp.arange(count, dtype=jnp.int32)[:, None]

    class Table(Problem):
        name = "table"
        _construct_state_space, _construct_action_space, _construct_random_event_space = map(
            numbered, chances.shape
        )

        def state_to_index(self, state: Any) -> Any:
            return state[0]

        def random_event_probability(self, state: Any, action: Any, event: Any) -> Any:
            return chances[state[0], action[0], event[0]]

        def transition(self, state: Any, action: Any, event: Any) -> Any:
            return successors[state[0], action[0], event], pays[state[0], action[0]]

    solver = ValueIteration(Table(), gamma=GAMMA, epsilon=2 * TOLERANCE, verbose=0)
    start = solver.values

    def solve() -> Any:
        solver.values, solver.iteration = start, 0
        return np.asarray(solver.solve(max_iterations=10**6).values)

    return checked(solve)
