"""Hints to XLA's CPU compiler. None changes what is computed."""

from rljax.kernels.fences import stored
from rljax.kernels.loops import RUNS_IN_TURN, in_one_kernel, run_by_run

__all__ = ["RUNS_IN_TURN", "in_one_kernel", "run_by_run", "stored"]
