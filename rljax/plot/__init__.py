"""Pictures of plain arrays. matplotlib loads only when one is drawn."""

from rljax.plot.curves import curve

__all__ = ["curve"]
