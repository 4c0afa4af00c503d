"""Groups of runs, of one width, spread over the cores."""

import contextlib
import math
import os
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from typing import Any, TypeVar

import jax

from rljax.placement.compiling import on_cpu

T = TypeVar("T")

_POLL_SECONDS = 0.1


def workers() -> int:
    """Count the groups to run at once. XLA's threads barely help small networks, so each core gets one."""
    return cores() if on_cpu() else 1


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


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
