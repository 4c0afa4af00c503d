"""Statistics over seeds."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int


class Interval(NamedTuple):
    """A mean with its 95% Student's t interval."""

    mean: Float[np.ndarray, "..."]
    stderr: Float[np.ndarray, "..."]
    low: Float[np.ndarray, "..."]
    high: Float[np.ndarray, "..."]
    counted: Int[np.ndarray, "..."]


def mean_interval(samples: Float[np.ndarray, "..."], axis: int = -1) -> Interval:
    """Summarise the finite samples along `axis`. The spread of fewer than two is NaN, not 0."""
    from scipy.special import stdtrit

    samples = np.asarray(samples, np.float64)
    present = np.isfinite(samples)
    n = present.sum(axis)
    with np.errstate(invalid="ignore", divide="ignore"):
        mean = samples.sum(axis, where=present) / n
        squares = np.sum((samples - np.expand_dims(mean, axis)) ** 2, axis, where=present)
        stderr = np.sqrt(squares / (n - 1) / n)
    half_width = stdtrit(n - 1, 0.975) * stderr
    return Interval(mean, stderr, mean - half_width, mean + half_width, n)
