"""Fitting runs to the machine: compiler options, and groups of one width spread over the cores."""

import contextlib
import functools
import math
import os
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from pathlib import Path
from typing import Any, TypeVar

import jax
import psutil
from jax.extend.core import get_opaque_trace_state

T = TypeVar("T")

_MEMORY_SHARE = 0.7  # Of the device, for the runs. The rest is for the compiler, and everything else.
_LIMIT_FILES = {"": "memory.max", "memory": "memory.limit_in_bytes"}  # Control groups, versions 2 and 1.
_POLL_SECONDS = 0.1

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
    return cores() if on_cpu() else 1


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def bytes_in(tree: Any) -> int:
    return sum(leaf.size * leaf.dtype.itemsize for leaf in jax.tree.leaves(tree))


def memory_budget(device: Any = None) -> float:
    """Return the bytes that the runs may take on a device, by default the first."""
    limit = ((device or jax.local_devices()[0]).memory_stats() or {}).get("bytes_limit")
    return _MEMORY_SHARE * limit if limit else host_memory_budget()


def host_memory_budget() -> float:
    return _MEMORY_SHARE * min(psutil.virtual_memory().total, *_container_limits(), math.inf)


@functools.cache
def _container_limits(root: Path = Path("/")) -> list[int]:
    """Read the limits that Docker or Slurm set, on this control group and on those above it."""
    limits = []
    with contextlib.suppress(OSError):
        for line in (root / "proc/self/cgroup").read_text().splitlines():
            _, controller, group = line.split(":", 2)
            for level in (Path(group), *Path(group).parents) if controller in _LIMIT_FILES else ():
                file = root / "sys/fs/cgroup" / controller / level.relative_to("/") / _LIMIT_FILES[controller]
                with contextlib.suppress(OSError, ValueError):  # No limit is written "max".
                    limits.append(int(file.read_text()))
    return limits


def group_width(runs: int, widest: int, at_once: int) -> int:
    """Split runs into equal groups, of which `at_once` run at a time. The last is padded to match."""
    rounds = math.ceil(runs / (widest * at_once))
    return math.ceil(runs / (rounds * at_once))


def run_groups(
    work: Callable[[Any, threading.Event], T],
    groups: Iterable[Any],
    threads: int,
    meanwhile: Callable[[], None] | None = None,
) -> list[T]:
    """Call `work(group, stop)` on host threads, and `meanwhile` now and then on this one.

    After an error or Ctrl-C, `stop` asks the rest to return, and they are waited for.
    """
    stop, pool = threading.Event(), ThreadPoolExecutor(threads)
    futures, x64 = [], jax.enable_x64.value

    def as_called(group: Any) -> T:
        with jax.enable_x64(x64):  # A new thread would not see the caller's `with`.
            return work(group, stop)

    try:
        for group in groups:
            futures.append(pool.submit(as_called, group))
        pending = set(futures)
        while pending:
            ended, pending = wait(pending, meanwhile and _POLL_SECONDS, FIRST_EXCEPTION)
            for future in ended:
                future.result()
            if meanwhile:
                meanwhile()
        return [future.result() for future in futures]
    finally:
        stop.set()
        pool.shutdown(wait=False, cancel_futures=True)
        while not all(future.done() for future in futures):
            with contextlib.suppress(KeyboardInterrupt):  # They may be saving.
                wait([future for future in futures if not future.cancelled()])
        for future in futures:
            if not future.cancelled():
                future.result()  # A save that failed matters more than the Ctrl-C that asked for it.
