"""Linear value approximation: features, least-squares solvers, their errors, and learnt encoders."""

from rljax.linear import bases
from rljax.linear.control import LSPIResult, lspi, lstdq
from rljax.linear.encoders import Encoder, fit_encoder, predictive_residual
from rljax.linear.errors import (
    BellmanError,
    bellman_error,
    projected_bellman_error,
    sampled_bellman_error,
    value_error,
)
from rljax.linear.features import (
    Aggregation,
    Features,
    Fourier,
    Function,
    Joined,
    Lookup,
    Motion,
    OneHot,
    PerAction,
    Polynomial,
    Projected,
    RadialBasis,
    Raw,
    Tiles,
)
from rljax.linear.models import LinearModel, linear_model, sampled_linear_model
from rljax.linear.policy import GreedyPolicy
from rljax.linear.prediction import brm, lstd
from rljax.linear.processes import RewardProcess, reward_process, true_values

__all__ = [
    "Aggregation", "BellmanError", "Encoder", "Features", "Fourier", "Function", "GreedyPolicy", "Joined",
    "LSPIResult", "LinearModel", "Lookup", "Motion", "OneHot", "PerAction", "Polynomial", "Projected",
    "RadialBasis", "Raw", "RewardProcess", "Tiles", "bases", "bellman_error", "brm", "fit_encoder",
    "linear_model", "lspi", "lstd", "lstdq", "predictive_residual", "projected_bellman_error",
    "reward_process", "sampled_bellman_error", "sampled_linear_model", "true_values", "value_error",
]  # fmt: skip
