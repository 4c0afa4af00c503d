"""Agents: frozen pytrees of hyperparameters, with pure `init`, `act` and `learn`."""

from rljax.agents.policy.ppo import PPO
from rljax.agents.policy.reinforce import REINFORCE
from rljax.agents.protocol import Agent
from rljax.agents.value.dqn import DQN

__all__ = ["DQN", "PPO", "REINFORCE", "Agent"]
