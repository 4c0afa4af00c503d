"""What the machine itself can do: the rates that bound a network's training and a planner's backups."""

import os
from concurrent.futures import ThreadPoolExecutor

from benchmarks.harness import Contender, Job, Row, Table

_SIDE, _BYTES = 2048, 2**30


def matmul() -> Job:
    import jax

    matrix, square = jax.numpy.ones((_SIDE, _SIDE)), jax.jit(lambda x: x @ x)
    return Job(lambda: square(matrix).block_until_ready(), 2 * _SIDE**3)


def reading() -> Job:
    """Every core finds the largest number in its share of an array that no cache holds."""
    import numpy as np

    cores = os.cpu_count() or 1
    shares, pool = np.array_split(np.ones(_BYTES // 8), cores), ThreadPoolExecutor(cores)
    return Job(lambda: list(pool.map(np.max, shares)), _BYTES)


_ARITHMETIC = Row(
    "Float32 operations, in a 2048 × 2048 product", [Contender("Rate", "limits:matmul")], repeats=10
)
_MEMORY = Row("Bytes read from main memory", [Contender("Rate", "limits:reading")], repeats=10)
TABLES = [Table("Limits", "Units", [_ARITHMETIC, _MEMORY])]
BOUNDS = {"flops": (TABLES[0], _ARITHMETIC), "bytes": (TABLES[0], _MEMORY)}
"""The row that bounds each figure of a timing."""
