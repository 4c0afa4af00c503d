"""The speed benchmark. `python -m benchmarks --help` says how to run it."""

FAMILIES = (
    "limits",
    "deep",
    "tabular",
    "planning",
    "bandits",
    "linear",
    "sweeps",
    "growth",
    "commands",
    "host",
)
"""The modules that each define `TABLES`."""
