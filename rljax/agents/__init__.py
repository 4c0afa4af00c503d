"""Agents: frozen pytrees of hyperparameters, with pure `init`, `act` and `learn`."""

from rljax.agents.policy.ppo import PPO
from rljax.agents.policy.reinforce import REINFORCE
from rljax.agents.protocol import Agent
from rljax.agents.tabular.certainty_equivalent import CertaintyEquivalent
from rljax.agents.tabular.dyna import DynaQ
from rljax.agents.tabular.monte_carlo import MonteCarloControl, MonteCarloPrediction
from rljax.agents.tabular.q_learning import DoubleQLearning, QLearning
from rljax.agents.tabular.sarsa import ExpectedSarsa, Sarsa
from rljax.agents.tabular.td import TDPrediction
from rljax.agents.value.dqn import DQN

__all__ = [
    "DQN", "PPO", "REINFORCE", "Agent", "CertaintyEquivalent", "DoubleQLearning", "DynaQ", "ExpectedSarsa",
    "MonteCarloControl", "MonteCarloPrediction", "QLearning", "Sarsa", "TDPrediction",
]  # fmt: skip
