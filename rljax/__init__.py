"""Reinforcement learning in JAX: pure agents, many seeds in one call.

Parts load on first use, so importing the package starts no back end and changes no JAX setting.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from rljax import (
        agents,
        bandits,
        dp,
        envs,
        host,
        linear,
        networks,
        ops,
        plot,
        replay,
        schedules,
        spaces,
        testing,
    )
    from rljax.clock import Clock
    from rljax.experiment import (
        CheckpointError,
        Report,
        Results,
        animate,
        as_function,
        export,
        load,
        save,
        spread,
        sweep,
    )
    from rljax.faults import DivergenceWarning, FaultError, Faults
    from rljax.loop import Episodes, Policy, Run, collect, evaluate, resume, train
    from rljax.types import Count, Decision, Mean, Spec, Transition

__all__ = [
    "CheckpointError", "Clock", "Count", "Decision", "DivergenceWarning", "Episodes", "FaultError", "Faults",
    "Mean", "Policy", "Report", "Results", "Run", "Spec", "Transition", "agents", "animate", "as_function",
    "bandits", "collect", "dp", "envs", "evaluate", "export", "host", "linear", "load", "networks", "ops",
    "plot", "replay", "resume", "save", "schedules", "spaces", "spread", "sweep", "testing", "train",
]  # fmt: skip

_HOMES = {
    "clock": ("Clock",),
    "experiment": (
        "CheckpointError",
        "Report",
        "Results",
        "animate",
        "as_function",
        "export",
        "load",
        "save",
        "spread",
        "sweep",
    ),
    "faults": ("DivergenceWarning", "FaultError", "Faults"),
    "loop": ("Episodes", "Policy", "Run", "collect", "evaluate", "resume", "train"),
    "types": ("Count", "Decision", "Mean", "Spec", "Transition"),
}


def __getattr__(name: str) -> Any:
    for home, names in _HOMES.items():
        if name in names:
            return getattr(importlib.import_module(f"rljax.{home}"), name)
    if name in __all__:
        return importlib.import_module(f"rljax.{name}")
    raise AttributeError(f"module 'rljax' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
