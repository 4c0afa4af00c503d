"""Statistics over seeds."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float, Int

from rljax.config import check_name

Samples = Float[np.ndarray, "*resamples n"]

RESAMPLES = 9999

_NUMBERS_AT_ONCE = 2**22


class Estimate(NamedTuple):
    """A value with its 95% interval."""

    value: float
    low: float
    high: float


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


def _mean(*tasks: Samples) -> Any:
    return np.mean([scores.mean(-1) for scores in tasks], axis=0)


def _median(*tasks: Samples) -> Any:
    return np.median(tasks[0], axis=-1) if len(tasks) == 1 else np.median([x.mean(-1) for x in tasks], axis=0)


def _interquartile_mean(*tasks: Samples) -> Any:
    ordered = np.sort(np.concatenate(tasks, axis=-1), axis=-1)
    n = ordered.shape[-1]
    return ordered[..., n // 4 : n - n // 4].mean(-1)


STATISTICS: dict[str, Callable[..., Any]] = {"mean": _mean, "median": _median, "iqm": _interquartile_mean}
"""Over several tasks: the mean or median of their means, or the IQM of all runs (Agarwal et al. 2021)."""


def value_of(statistic: str, *tasks: Any) -> float:
    """Apply a statistic to the finite scores of one task or several. If a task has none, it is NaN."""
    samples = _finite(tasks)
    return float(STATISTICS[statistic](*samples)) if all(map(len, samples)) else np.nan


def estimate(
    *tasks: Any, statistic: str = "mean", interval: str | None = None, resamples: int = RESAMPLES
) -> Estimate:
    """Summarise the finite scores of one task or several.

    `interval` is "t", which is the default for one task's mean and fits nothing else, or "bootstrap".
    """
    statistic, samples = check_name("statistic", statistic, STATISTICS), _finite(tasks)
    has_t = statistic == "mean" and len(samples) == 1
    if check_name("interval", interval or ("t" if has_t else "bootstrap"), ("t", "bootstrap")) == "bootstrap":
        return Estimate(value_of(statistic, *samples), *_bootstrap(samples, STATISTICS[statistic], resamples))
    if not has_t:
        raise ValueError(
            "Student's t interval is for the mean on one environment. Pass interval='bootstrap'."
        )
    mean, _, low, high, _ = mean_interval(samples[0])
    return Estimate(float(mean), float(low), float(high))


def probability_of_improvement(first: Sequence[Any], second: Sequence[Any]) -> Estimate:
    """Estimate the chance that a run of `first` beats one of `second`, averaged over their tasks.

    A tie counts half, and a run without a score loses to any that has one. The interval is Newcombe's (2006,
    method 5). Unlike a bootstrap, it does not close up when one side wins all of a few pairs.
    """
    from scipy.optimize import brentq
    from scipy.special import ndtri

    def chance(x: Any, y: Any) -> float:
        x, y = (np.sort(np.where(np.isfinite(scores), scores, -np.inf)) for scores in (x, y))
        return (np.searchsorted(y, x, "left") + np.searchsorted(y, x, "right")).mean() / (2 * len(y))

    value = float(np.mean([chance(x, y) for x, y in zip(first, second, strict=True)]))
    m, n = (np.array([len(scores) for scores in side]) for side in (first, second))

    def margin(p: float) -> float:
        variances = p * (1 - p) * (1 + ((m + n) / 2 - 1) * ((1 - p) / (2 - p) + p / (1 + p))) / (m * n)
        return ndtri(0.975) * np.sqrt(variances.sum()) / len(m)

    low = brentq(lambda p: p + margin(p) - value, 0, min(value, 1 - 1e-12)) if value > 0 else 0.0
    high = brentq(lambda p: p - margin(p) - value, max(value, 1e-12), 1) if value < 1 else 1.0
    return Estimate(value, low, high)


def widened_level(sizes: Sequence[int]) -> float:
    """Return the share of resamples that a 95% interval should span (Hesterberg 2015).

    With few seeds the plain percentile interval is too narrow: it makes no allowance for the spread's being
    estimated, which Student's t does.
    """
    from scipy.special import ndtr, stdtrit

    freedom = sum(sizes) - len(sizes)
    return float(2 * ndtr(np.sqrt(sum(sizes) / freedom) * stdtrit(freedom, 0.975)) - 1)


def _bootstrap(
    samples: Sequence[Samples], statistic: Callable[..., Any], resamples: int
) -> tuple[float, float]:
    """Resample within each of `samples`. The same scores always give the same interval."""
    from scipy.stats import bootstrap

    sizes = [len(sample) for sample in samples]
    if min(sizes) < 2:
        return np.nan, np.nan
    low, high = bootstrap(
        samples,
        lambda *drawn, axis: statistic(*drawn),
        n_resamples=resamples,
        batch=max(_NUMBERS_AT_ONCE // sum(sizes), 1),
        vectorized=True,
        axis=-1,
        confidence_level=min(widened_level(sizes), 1 - 1e-9),
        method="percentile",
        rng=0,
    ).confidence_interval
    return float(low), float(high)


def _finite(tasks: Sequence[Any]) -> list[Samples]:
    return [scores[np.isfinite(scores)] for scores in (np.asarray(task, np.float64) for task in tasks)]
