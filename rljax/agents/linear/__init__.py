"""Agents that are linear in given features."""

from rljax.agents.linear.control import LinearQLearning, LinearSarsa
from rljax.agents.linear.prediction import TDC, LinearTD

__all__ = ["TDC", "LinearQLearning", "LinearSarsa", "LinearTD"]
