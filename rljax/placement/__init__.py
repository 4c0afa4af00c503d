"""Fitting runs to the machine: its compiler, its memory and its cores."""

from rljax.placement.compiling import GROUP_OPTIONS, jit, on_cpu, transforming
from rljax.placement.memory import bytes_in, host_memory_budget, memory_budget
from rljax.placement.pieces import in_cache, in_pieces, piece_width
from rljax.placement.threads import cores, group_width, run_groups, workers

__all__ = [
    "GROUP_OPTIONS", "bytes_in", "cores", "group_width", "host_memory_budget", "in_cache", "in_pieces", "jit",
    "memory_budget", "on_cpu", "piece_width", "run_groups", "transforming", "workers",
]  # fmt: skip
