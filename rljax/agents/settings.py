"""The settings that all the deep agents have. A subclass may assign other defaults."""

import optax
from flax import linen as nn

from rljax.agents.descent import Optimizer, check_optimizer
from rljax.config import Real, Settings, check_positive, check_switch, count, fraction, real, static
from rljax.networks.torsos import check_torso
from rljax.schedules import Rate, rate


class DeepSettings(Settings, kw_only=True):
    learning_rate: Rate = rate(1e-3)
    """Step size of the optimiser."""
    gamma: Real = fraction(0.99)
    """Discount per step."""
    num_envs: int = count(16)
    """Environments that step side by side."""
    unroll: int = count(1)
    """Steps that each environment takes between rounds of learning."""
    network: nn.Module | None = static(None, check_torso)
    """Torso under each of the agent's heads; by default it follows from the observation space."""
    optimizer: Optimizer = static(optax.adam, check_optimizer)
    """The optax optimiser."""
    max_grad_norm: Real | None = real(None, check_positive)
    """Largest global norm of a gradient, if any."""
    normalise_obs: bool = static(False, check_switch)
    """Whether the networks see observations less their running mean, over their standard deviation."""
    normalise_rewards: bool = static(False, check_switch)
    """Whether the agent learns from rewards divided by the running size of the discounted return."""
