"""Replay memories: pytrees that are written in place inside compiled loops."""

from rljax.replay.frames import Frames
from rljax.replay.ring import Ring
from rljax.replay.sum_tree import SumTree

__all__ = ["Frames", "Ring", "SumTree"]
