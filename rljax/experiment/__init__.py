"""Host-side experiments: sweeps over cores and devices, checkpoints, statistics, pictures and export."""

from rljax.experiment.animation import Animation, animate
from rljax.experiment.exporting import as_function, export
from rljax.experiment.reports import Report
from rljax.experiment.results import Results
from rljax.experiment.saving import load, save
from rljax.experiment.spreading import spread
from rljax.experiment.summaries import Summary
from rljax.experiment.sweeps import sweep
from rljax.storage.folders import CheckpointError

__all__ = [
    "Animation", "CheckpointError", "Report", "Results", "Summary", "animate", "as_function", "export",
    "load", "save", "spread", "sweep",
]  # fmt: skip
