"""Fitting runs to the machine: compiler options, and groups of one width spread over the cores."""

import math
import os
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor, as_completed
from typing import Any, TypeVar

import jax
import numpy as np
import psutil
from jax.extend.core import get_opaque_trace_state
from jaxtyping import Shaped

T = TypeVar("T")

_MEMORY_SHARE = 0.7  # Of the device, for the runs' state. The rest is for their work, and everything else.
_CPU_WIDTH = 8  # Wide enough to share each kernel's overhead, narrow enough to stay in cache.

# By default XLA hands independent kernels to other threads, which costs more than a small kernel does.
_IN_ORDER = {"xla_cpu_scheduler_type": "CPU_SCHEDULER_TYPE_MEMORY_OPTIMIZED"}
GROUP_OPTIONS = {**_IN_ORDER, "xla_cpu_prefer_vector_width": 512}
"""Compiler options for a group of runs. They touch only the CPU back end."""


def jit(function: Callable[..., T], **options: Any) -> Callable[..., T]:
    """`jax.jit` for a loop of small kernels. JAX takes compiler options only from the outermost `jit`."""
    outermost, nested = jax.jit(function, compiler_options=_IN_ORDER, **options), jax.jit(function, **options)

    def call(*args: Any) -> T:
        return (nested if transforming() else outermost)(*args)

    return call


def transforming() -> bool:
    """Tell whether any JAX transformation is running. Its tracers may be hidden in a closure."""
    now = get_opaque_trace_state()
    with jax.core.eval_context():
        return now != get_opaque_trace_state()


def on_cpu() -> bool:
    return jax.default_backend() == "cpu"


def workers() -> int:
    """Count the groups to run at once. XLA's threads barely help small networks, so each core gets one."""
    if not on_cpu():
        return 1
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def bytes_in(tree: Any) -> int:
    return sum(leaf.size * leaf.dtype.itemsize for leaf in jax.tree.leaves(tree))


def memory_budget() -> float:
    """Return the bytes that the runs' state may take."""
    device = jax.local_devices()[0].memory_stats() or {}
    return _MEMORY_SHARE * device.get("bytes_limit", psutil.virtual_memory().total)


def room_for(run: Any) -> int:
    """Count how many runs of these shapes fit in memory at once, and refuse a run that does not fit alone."""
    size, budget = bytes_in(run), memory_budget()
    if size > budget:
        raise MemoryError(
            f"One run needs {size / 1e9:,.1f} GB, but {budget / 1e9:,.1f} GB can be used here. "
            "Lower buffer_size, num_envs or the network's size."
        )
    return int(budget // size)


def into_groups(
    runs: Shaped[np.ndarray, " runs"], room: int, cpu_width: int | None = None
) -> tuple[Shaped[np.ndarray, "groups width"], int]:
    """Split runs evenly, with at most `room` alive at once. Return the groups, and how many to run at once.

    The last group is padded, so that one program serves them all.
    """
    threads = min(workers(), room)
    widest = min((cpu_width or _CPU_WIDTH) if on_cpu() else len(runs), room // threads)
    rounds = math.ceil(len(runs) / (widest * threads))
    width = math.ceil(len(runs) / (rounds * threads))
    return np.pad(runs, (0, -len(runs) % width), mode="edge").reshape(-1, width), threads


def run_groups(work: Callable[[Any, threading.Event], T], groups: Iterable[Any], threads: int) -> list[T]:
    """Call `work(group, stop)` on host threads. After an error or Ctrl-C, `stop` asks the rest to return."""
    stop, pool = threading.Event(), ThreadPoolExecutor(threads)
    try:
        futures = [pool.submit(work, group, stop) for group in groups]
        for future in as_completed(futures):
            future.result()
        return [future.result() for future in futures]
    finally:
        stop.set()
        pool.shutdown(cancel_futures=True)
