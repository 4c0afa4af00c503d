"""Time one planner on one model, and print the figures as JSON. Each runs in its own environment."""

import json
import resource
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

GAMMA, TOLERANCE = 0.99, 1e-4


def timed(solve: Callable[[], Any], folder: Path | None = None) -> dict[str, float]:
    """Time a first call, then the best of at least three more. Compare the values with the exact ones."""
    times, began = [], time.perf_counter()
    while len(times) < 4 or sum(times[1:]) < 0.5:
        values = np.asarray(solve())
        times.append(time.perf_counter() - began)
        began = time.perf_counter()
    figures = {"first_seconds": times[0], "seconds": min(times[1:])}
    if folder:
        exact = np.load(folder / "exact.npy")
        figures["error"] = float(
            abs(values.reshape(*exact.shape[:-1], -1)[..., : exact.shape[-1]] - exact).max()
        )
    return figures


def load(folder: Path) -> tuple[Any, np.ndarray]:
    from scipy import sparse

    rows = np.load(folder / "model.npz")
    rewards = rows["rewards"]
    place = rows["pair"].astype(np.int32), rows["next_state"].astype(np.int32)
    return sparse.csr_matrix((rows["probability"], place), shape=(rewards.size, len(rewards))), rewards


def rljax(folder: Path, name: str, method: str) -> dict[str, float]:
    from planning_models import MODELS, VALUE_ITERATION

    from rljax import dp

    mdp = (MODELS | VALUE_ITERATION)[name]()
    return timed(lambda: getattr(dp, method)(mdp, TOLERANCE).values, folder)


def solve_by_quantecon(model: Any, method: str) -> np.ndarray:
    """Its epsilon is twice the error in the values. Its default cap of 250 would stop short of that."""
    name, _, sweeps = method.partition(" k=")
    return model.solve(name, epsilon=2 * TOLERANCE, max_iter=10**6, k=int(sweeps or 20)).v


def quantecon(folder: Path, name: str, method: str) -> dict[str, float]:
    from quantecon.markov import DiscreteDP

    matrix, rewards = load(folder)
    if matrix.nnz > 0.3 * np.prod(matrix.shape):
        model = DiscreteDP(rewards, matrix.toarray().reshape(*rewards.shape, -1), GAMMA)
    else:
        allowed = np.isfinite(rewards)
        model = DiscreteDP(rewards[allowed], matrix[allowed.ravel()], GAMMA, *np.nonzero(allowed))
    return timed(lambda: solve_by_quantecon(model, method), folder)


def mdpax(folder: Path, name: str, method: str) -> dict[str, float]:
    import jax
    import jax.numpy as jnp
    from mdpax.core.problem import Problem
    from mdpax.solvers.value_iteration import ValueIteration

    jax.config.update("jax_enable_x64", True)
    matrix, rewards = load(folder)
    counts = np.diff(matrix.indptr)
    if int(counts.max()) * len(counts) > 20 * matrix.nnz:
        return {}  # Every pair gets as many random events as the widest one.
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
        return solver.solve(max_iterations=10**6).values

    return timed(solve, folder)


def rljax_batch(folder: Path, name: str, method: str) -> dict[str, float]:
    import jax

    from rljax import dp

    def solve(transitions: Any, rewards: Any) -> Any:
        return getattr(dp, method)(dp.MDP.from_dense(transitions, rewards, GAMMA), TOLERANCE).values

    with jax.enable_x64(True):
        arrays, program = jax.device_put([*np.load(folder / "model.npz").values()]), jax.jit(jax.vmap(solve))
        return timed(lambda: program(*arrays), folder)


def quantecon_batch(folder: Path, name: str, method: str) -> dict[str, float]:
    from quantecon.markov import DiscreteDP

    models = list(zip(*np.load(folder / "model.npz").values(), strict=True))
    return timed(lambda: [solve_by_quantecon(DiscreteDP(r, p, GAMMA), method) for p, r in models], folder)


def rljax_large(folder: Path, name: str, method: str) -> dict[str, float]:
    """The caller's own arrays stay alive, and count towards the peak."""
    from rljax import dp

    rng, shape = np.random.default_rng(0), (int(name), 4, 3)
    successors, chances = rng.integers(shape[0], size=shape), rng.dirichlet(np.ones(3), shape[:2])
    rewards, began = rng.random(shape[:2]), time.perf_counter()
    mdp = dp.MDP.from_sparse(successors, chances, rewards, GAMMA)
    built = time.perf_counter()
    bound = getattr(dp, method)(mdp, TOLERANCE).error_bound
    return {
        "build_seconds": built - began,
        "first_seconds": time.perf_counter() - built,
        "error_bound": float(bound),
        "peak_gigabytes": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9,
    }


if __name__ == "__main__":
    contender, folder, *arguments = sys.argv[1:]
    print(json.dumps(globals()[contender](Path(folder), *arguments)))
