"""Imports one module of contenders, then times each request in a fork of itself.

So the imports are paid for once, yet every compilation is cold and every peak of memory is one job's own.
Requests are pickles on standard input, and each reply is a line of JSON.
"""

import importlib
import json
import multiprocessing
import os
import pickle
import resource
import signal
import sys
import time
from collections.abc import Callable
from typing import Any, NamedTuple, TextIO

from benchmarks.harness import Job

_LEAST_SECONDS = 0.3  # A quick job is repeated until it has taken this long.


class Request(NamedTuple):
    function: str
    arguments: tuple[Any, ...]
    folder: str
    repeats: int
    patience: float
    """The seconds after which to give up, or 0."""


def timed(work: Callable[[], Any]) -> tuple[Any, float]:
    began = time.perf_counter()
    return work(), time.perf_counter() - began


def measure(job: Job, repeats: int) -> dict[str, Any]:
    first, times = timed(job.compile or job.run)[1], []
    while len(times) < repeats or sum(times) < _LEAST_SECONDS:
        result = None  # Or two results would count towards the peak.
        result, seconds = timed(job.run)
        times.append(seconds)
    peak = max(resource.getrusage(who).ru_maxrss for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    signal.setitimer(signal.ITIMER_REAL, 0)
    return {
        "seconds": min(times),
        "amount": job.amount,
        "compile_seconds": first if job.compile else max(first - min(times), 0),
        "peak_bytes": peak * (1 if sys.platform == "darwin" else 1024),
        "flops": job.flops,
        "bytes": float(job.reads(result)) if job.reads else 0,
        "facts": {name: float(value) for name, value in job.facts(result).items()} if job.facts else {},
    }


def _answer(module: Any, request: Request, replies: TextIO) -> None:
    os.chdir(request.folder)
    job = getattr(module, request.function)(*request.arguments)
    signal.setitimer(signal.ITIMER_REAL, request.patience)  # Unhandled, it ends even compiled code.
    print(json.dumps(job and measure(job, request.repeats)), file=replies, flush=True)


def serve(name: str) -> None:
    replies = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # Whatever a contender prints goes to the log.
    module, requests = importlib.import_module(f"benchmarks.{name}"), os.fdopen(os.dup(0), "rb")
    while requests.peek(1):
        arguments = module, Request(*pickle.load(requests)), replies
        child = multiprocessing.get_context("fork").Process(target=_answer, args=arguments)
        child.start()
        child.join()
        if child.exitcode == -signal.SIGALRM:
            print("null", file=replies, flush=True)
        elif child.exitcode:
            sys.exit(f"Its exit status was {child.exitcode}.")


if __name__ == "__main__":
    serve(sys.argv[1])
