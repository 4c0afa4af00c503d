"""Flax torsos, which turn observations into features, and the heads that agents put on them."""

from rljax.networks.heads import PolicyNetwork, QNetwork, ValueNetwork
from rljax.networks.torsos import MLP, Conv, ConvNet, default_torso

__all__ = ["MLP", "Conv", "ConvNet", "PolicyNetwork", "QNetwork", "ValueNetwork", "default_torso"]
