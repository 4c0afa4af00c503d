"""Host-side experiments: many seeds over the cores, with progress, statistics and pictures."""

from rljax.experiment.results import Results, Summary
from rljax.experiment.sweeps import sweep

__all__ = ["Results", "Summary", "sweep"]
