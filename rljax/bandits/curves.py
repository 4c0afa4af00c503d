"""What a simulation gives."""

from typing import Any, NamedTuple

from flax import struct
from jaxtyping import Array, Float, Int


class Measures(NamedTuple):
    """Something for each of the three curves."""

    reward: Any
    optimal: Any
    regret: Any


class Curves(struct.PyTreeNode):
    """Means over the runs, for each report. A report covers the steps since the one before."""

    reward: Float[Array, " reports"]
    """Reward for each step."""
    optimal: Float[Array, " reports"]
    """The share of pulls that went to a best arm."""
    regret: Float[Array, " reports"]
    """Pseudo-regret: the best arm's mean minus the pulled arm's, summed from the first step on."""
    stderr: Measures
    """The standard errors of those three."""
    pulls: Int[Array, "runs arms"]
    """How often each run pulled each arm."""
    report_steps: Int[Array, " reports"]
    """The steps taken by the end of each report."""
