"""Eligibility traces. A trace is a vector like the features, so one update serves with a trace or without."""

from typing import Any

import jax.numpy as jnp

from rljax.linear.vectors import Active, Dense, Vector

_SPARSE_GAIN = 16  # An entry of a list costs about as much as this many of a full vector.


def blank(like: Vector, steps: int) -> Vector:
    """Make a trace in full; or if that is far cheaper, as the active entries of the last `steps` steps."""
    entries = steps * like.values.shape[0]
    if isinstance(like, Active) and (steps == 1 or like.size > _SPARSE_GAIN * entries):
        return Active(jnp.zeros(entries, jnp.float32), jnp.zeros(entries, jnp.int32), like.size)
    return Dense(jnp.zeros(like.size, jnp.float32))


def extended(trace: Vector, visit: Any, fade: Any, *, replacing: bool) -> Vector:
    """z ← fade z + φ. A replacing trace first forgets the features that are active in φ."""
    faded = fade * trace.values
    if isinstance(trace, Dense):
        if replacing and isinstance(visit, Active):
            return Dense(visit.added_to(faded.at[visit.index].multiply(visit.values == 0, mode="clip")))
        return Dense(visit.added_to(jnp.where(visit.values == 0, faded, 0) if replacing else faded))
    if replacing:
        for index, value in zip(visit.index, visit.values, strict=True):
            faded = jnp.where((trace.index == index) & (value != 0), 0, faded)
    oldest = len(visit.values)
    return Active(faded[oldest:], trace.index[oldest:], trace.size).plus(visit)
