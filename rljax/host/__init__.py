"""The same agents, on simulators that live outside JAX: Gymnasium's, Atari, and your own."""

from rljax.host.evaluation import evaluate
from rljax.host.making import make, sweep
from rljax.host.outward import to_gymnasium
from rljax.host.training import resume, train

__all__ = ["evaluate", "make", "resume", "sweep", "to_gymnasium", "train"]
