"""How both libraries' training is timed."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import jax
import numpy as np

from benchmarks.deep import Workload
from benchmarks.harness import Job, warm  # noqa: F401


def job(work: Workload, scores: Callable[[], Any], compile: Callable[[], Any]) -> Job:
    return Job(scores, work.total_steps, lambda scores: {"Score": np.mean(scores)}, compile, work.flops)


def vmapped(work: Workload, one_seed: Callable[[Any], Any], threads: int = 1) -> Job:
    """Compile `jit(vmap(one_seed))`, and give each thread an equal share of the seeds."""
    shares = np.split(np.asarray(jax.random.split(jax.random.PRNGKey(0), work.seeds)), threads)
    program = jax.jit(jax.vmap(one_seed) if work.seeds > threads else lambda keys: one_seed(keys[0])[None])

    def scores() -> Any:
        with ThreadPoolExecutor(threads) as pool:
            return np.concatenate(list(pool.map(lambda keys: np.asarray(program(keys)), shares)))

    return job(work, scores, lambda: program.lower(shares[0]).compile())
