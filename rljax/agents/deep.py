"""The deep agents' public names."""

from rljax.agents.policy.ppo import PPO
from rljax.agents.policy.reinforce import REINFORCE
from rljax.agents.value.dqn import DQN

__all__ = ["DQN", "PPO", "REINFORCE"]
