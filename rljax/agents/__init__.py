"""Agents: frozen pytrees of hyperparameters, with pure `init`, `act` and `learn`."""

from rljax.agents import deep, linear
from rljax.agents.bonus.counts import CountBonus
from rljax.agents.bonus.rnd import RND
from rljax.agents.bonus.vime import VIME
from rljax.agents.bonus.with_bonus import Bonus, WithBonus
from rljax.agents.deep import *  # noqa: F403
from rljax.agents.linear import *  # noqa: F403
from rljax.agents.protocol import Agent
from rljax.agents.tabular.certainty_equivalent import CertaintyEquivalent
from rljax.agents.tabular.dyna import DynaQ
from rljax.agents.tabular.monte_carlo import MonteCarloControl, MonteCarloPrediction
from rljax.agents.tabular.q_learning import DoubleQLearning, QLearning
from rljax.agents.tabular.sarsa import ExpectedSarsa, Sarsa
from rljax.agents.tabular.td import TDPrediction

__all__ = [
    "RND",
    "VIME",
    "Agent",
    "Bonus",
    "CertaintyEquivalent",
    "CountBonus",
    "DoubleQLearning",
    "DynaQ",
    "ExpectedSarsa",
    "MonteCarloControl",
    "MonteCarloPrediction",
    "QLearning",
    "Sarsa",
    "TDPrediction",
    "WithBonus",
]  # fmt: skip
__all__ += deep.__all__
__all__ += linear.__all__
