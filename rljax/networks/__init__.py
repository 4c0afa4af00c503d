"""Flax torsos, which turn observations into features, and the heads that agents put on them."""

from rljax.networks.bayesian import BayesianMLP
from rljax.networks.heads import (
    CriticNetwork,
    DeterministicPolicyNetwork,
    PolicyNetwork,
    QNetwork,
    QuantileNetwork,
    SquashedPolicyNetwork,
    ValueNetwork,
)
from rljax.networks.layers import GRU, Conv
from rljax.networks.torsos import MLP, Branches, ConvNet, default_torso

__all__ = [
    "GRU", "MLP", "BayesianMLP", "Branches", "Conv", "ConvNet", "CriticNetwork", "DeterministicPolicyNetwork",
    "PolicyNetwork", "QNetwork", "QuantileNetwork", "SquashedPolicyNetwork", "ValueNetwork", "default_torso",
]  # fmt: skip
