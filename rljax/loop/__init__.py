"""The one loop: pure functions that compose with the caller's `jit`, `vmap` and `scan`."""

from rljax.loop.collection import collect
from rljax.loop.evaluation import Episodes, evaluate
from rljax.loop.policy import Policy
from rljax.loop.run import Run
from rljax.loop.training import resume, train

__all__ = ["Episodes", "Policy", "Run", "collect", "evaluate", "resume", "train"]
