"""Features: pytrees that map one observation to a vector."""

from rljax.linear.features.base import Features
from rljax.linear.features.composed import (
    Function,
    Joined,
    Lookup,
    Motion,
    PerAction,
    Projected,
    Raw,
    check_features,
)
from rljax.linear.features.smooth import Fourier, Polynomial, RadialBasis
from rljax.linear.features.sparse import Aggregation, OneHot, Tiles

__all__ = [
    "Aggregation", "Features", "Fourier", "Function", "Joined", "Lookup", "Motion", "OneHot", "PerAction",
    "Polynomial", "Projected", "RadialBasis", "Raw", "Tiles", "check_features",
]  # fmt: skip
