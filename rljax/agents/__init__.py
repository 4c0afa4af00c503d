"""Agents: frozen pytrees of hyperparameters, with pure `init`, `act` and `learn`."""

from rljax.agents.bonus.counts import CountBonus
from rljax.agents.bonus.rnd import RND
from rljax.agents.bonus.vime import VIME
from rljax.agents.bonus.with_bonus import Bonus, WithBonus
from rljax.agents.linear.control import LinearQLearning, LinearSarsa
from rljax.agents.linear.prediction import TDC, LinearTD
from rljax.agents.policy.a2c import A2C
from rljax.agents.policy.ppo import PPO
from rljax.agents.policy.reinforce import REINFORCE
from rljax.agents.policy.sac import SAC
from rljax.agents.policy.td3 import TD3
from rljax.agents.presets import preset
from rljax.agents.protocol import Agent
from rljax.agents.tabular.certainty_equivalent import CertaintyEquivalent
from rljax.agents.tabular.dyna import DynaQ
from rljax.agents.tabular.monte_carlo import MonteCarloControl, MonteCarloPrediction
from rljax.agents.tabular.q_learning import DoubleQLearning, QLearning
from rljax.agents.tabular.sarsa import ExpectedSarsa, Sarsa
from rljax.agents.tabular.td import TDPrediction
from rljax.agents.value.dqn import DQN
from rljax.agents.value.iqn import IQN
from rljax.agents.value.pqn import PQN

__all__ = [
    "A2C", "DQN", "IQN", "PPO", "PQN", "REINFORCE", "RND", "SAC", "TD3", "TDC", "VIME", "Agent", "Bonus",
    "CertaintyEquivalent", "CountBonus", "DoubleQLearning", "DynaQ", "ExpectedSarsa", "LinearQLearning",
    "LinearSarsa", "LinearTD", "MonteCarloControl", "MonteCarloPrediction", "QLearning", "Sarsa",
    "TDPrediction", "WithBonus", "preset",
]  # fmt: skip
