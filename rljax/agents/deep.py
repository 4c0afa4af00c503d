"""The deep agents' public names."""

from rljax.agents.policy.a2c import A2C
from rljax.agents.policy.ppo import PPO
from rljax.agents.policy.reinforce import REINFORCE
from rljax.agents.policy.sac import SAC
from rljax.agents.policy.td3 import TD3
from rljax.agents.presets import preset
from rljax.agents.value.dqn import DQN
from rljax.agents.value.iqn import IQN
from rljax.agents.value.pqn import PQN

__all__ = ["A2C", "DQN", "IQN", "PPO", "PQN", "REINFORCE", "SAC", "TD3", "preset"]
