"""Timing a row: the peers' environments, and the worker processes in them."""

import contextlib
import json
import os
import pickle
import platform
import subprocess
import sys
import tempfile
import venv
from pathlib import Path
from typing import Any, Self

from benchmarks.harness import Contender, Environment, Row
from benchmarks.harness.worker import Request

ROOT = Path(__file__).resolve().parents[2]

Timing = dict[str, Any]


class ContenderError(RuntimeError):
    """A contender's process ended without an answer."""


def interpreter(environment: Environment | None) -> Path | str:
    """Return an environment's Python, and build it first unless it has these very packages."""
    if environment is None:
        return sys.executable
    home = ROOT / "benchmarks" / ".peers" / f"{environment.name}-python{platform.python_version()}"
    python, receipt, pins = home / "bin" / "python", home / "ready", environment.pins()
    if not receipt.exists() or receipt.read_text().split() != pins:
        venv.create(home, with_pip=True, clear=True)
        subprocess.run([python, "-m", "pip", "install", "-q", *pins], check=True)
        receipt.write_text("\n".join(pins))
    return python


class Workers(contextlib.ExitStack):
    """One process for each module of contenders, started when it is first needed."""

    def __enter__(self) -> Self:
        self._running: dict[str, tuple[subprocess.Popen, Any]] = {}
        return super().__enter__()

    def time_row(self, row: Row, *, peers: bool = True) -> dict[str, Timing]:
        """Time the contenders one straight after another, so that a slow spell tends to fall on all."""
        timings: dict[str, Timing] = {}
        with tempfile.TemporaryDirectory() as folder:
            for contender in row.contenders:
                if contender.environment and not peers:
                    continue
                best = timings.get(contender.name)
                # A variant that cannot be the quickest may take hours.
                patience = 1 + (row.repeats + 2) * best["seconds"] if best else 0
                timing = self._time(contender, folder, row.repeats, patience)
                if timing and (not best or rate(timing) > rate(best)):
                    timings[contender.name] = timing | {"variant": contender.variant}
        return timings

    def _time(self, contender: Contender, folder: str, repeats: int, patience: float) -> Timing | None:
        module, function = contender.function.split(":")
        if module not in self._running:
            self._running[module] = self._start(module, contender.environment)
        process, log = self._running[module]
        request = Request(function, contender.arguments, folder, repeats, patience)
        pickle.dump(tuple(request), process.stdin)
        process.stdin.flush()
        if reply := process.stdout.readline():
            return json.loads(reply)
        del self._running[module]
        process.wait()
        log.seek(0)
        raise ContenderError(f"{contender.function} failed:\n{log.read()[-3000:].decode(errors='replace')}")

    def _start(self, module: str, environment: Environment | None) -> tuple[subprocess.Popen, Any]:
        # OpenBLAS picks its fastest kernels only when nothing overrides its choice.
        variables = {name: value for name, value in os.environ.items() if not name.startswith("OPENBLAS_")}
        variables |= {"JAX_ENABLE_COMPILATION_CACHE": "false", "PYTHONPATH": str(ROOT)}
        command = [interpreter(environment), "-m", "benchmarks.harness.worker", module]
        log = self.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": log}
        return self.enter_context(subprocess.Popen(command, env=variables, **pipes)), log


def rate(timing: Timing) -> float:
    return timing["amount"] / timing["seconds"]
