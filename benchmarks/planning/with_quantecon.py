"""QuantEcon's methods, on the model that rljax's contender saved."""

import numpy as np
from quantecon.markov import DiscreteDP
from scipy import sparse

from benchmarks.harness import Job
from benchmarks.planning import GAMMA, TOLERANCE
from benchmarks.planning.saved import checked, load


def _values(model: DiscreteDP, method: str) -> np.ndarray:
    """Its epsilon is twice the error in the values. Its default cap of 250 would stop short of that."""
    name, _, sweeps = method.partition(" k=")
    return model.solve(name, epsilon=2 * TOLERANCE, max_iter=10**6, k=int(sweeps or 20)).v


def _model(matrix: sparse.csr_matrix, rewards: np.ndarray) -> DiscreteDP:
    if matrix.nnz > 0.3 * np.prod(matrix.shape):
        return DiscreteDP(rewards, matrix.toarray().reshape(*rewards.shape, -1), GAMMA)
    allowed = np.isfinite(rewards)
    return DiscreteDP(rewards[allowed], matrix[allowed.ravel()], GAMMA, *np.nonzero(allowed))


def solve(method: str) -> Job:
    model = _model(*load())
    return checked(lambda: _values(model, method))


def batch(method: str) -> Job:
    models = list(zip(*np.load("model.npz").values(), strict=True))
    return checked(
        lambda: [_values(DiscreteDP(rewards, chances, GAMMA), method) for chances, rewards in models]
    )


# Its kernels are compiled once and kept on disk, so loading them is no part of a solve.
for _states in (2, 10):
    _values(_model(sparse.csr_matrix(np.eye(_states).repeat(2, 0)), np.ones((_states, 2))), "mpi")
