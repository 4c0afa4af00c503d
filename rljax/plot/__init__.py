"""Pictures of plain arrays. matplotlib loads only when one is drawn."""

from rljax.plot.curves import curve
from rljax.plot.linear import error_terms, fitted_values
from rljax.plot.planning import convergence, value_map, value_profile

__all__ = ["convergence", "curve", "error_terms", "fitted_values", "value_map", "value_profile"]
