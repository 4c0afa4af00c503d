"""Imported by a module of contenders, this loads what rljax or gymnax would load in every fork."""

import gymnasium  # noqa: F401
import optax  # noqa: F401
import seaborn  # noqa: F401
from flax import linen  # noqa: F401
