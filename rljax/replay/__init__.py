"""Replay memories: pytrees that are written in place inside compiled loops."""

from rljax.replay.ring import Ring

__all__ = ["Ring"]
