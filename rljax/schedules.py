"""Rates that change with the clock. They are pytrees, so a new value never recompiles."""

import math
from functools import partial
from typing import Any

import jax.numpy as jnp
from jaxtyping import Array, Float

from rljax.clock import Clock, Time
from rljax.config import Real, Settings, check_positive, check_real, real, setting

__all__ = ["Cosine", "Exponential", "InverseTime", "Linear", "Rate", "Schedule", "value_at"]


class Schedule(Settings):
    """A move from `start` to `end` on a time scale of `steps` environment steps."""

    start: Real = real()
    end: Real = real()
    steps: Real = real(check=check_positive)

    def __call__(self, clock: Time) -> Float[Array, ""]:
        share = self.share_of_start(Clock.at(clock).as_float() / self.steps)
        return jnp.asarray(share * self.start + (1 - share) * self.end, jnp.float32)

    def share_of_start(self, time: Float[Array, ""]) -> Float[Array, ""]:
        """Return the weight, from 1 down to 0, that `start` still has after `time * steps` steps."""
        raise NotImplementedError


class Linear(Schedule):
    """A straight line that reaches `end` after `steps`, and stays there."""

    def share_of_start(self, time: Float[Array, ""]) -> Float[Array, ""]:
        return jnp.maximum(1 - time, 0)


class Cosine(Schedule):
    """Half a cosine wave that reaches `end` after `steps`, and stays there."""

    def share_of_start(self, time: Float[Array, ""]) -> Float[Array, ""]:
        return (1 + jnp.cos(jnp.pi * jnp.minimum(time, 1))) / 2


class Exponential(Schedule):
    """A decay whose distance from `end` halves every `steps`."""

    def share_of_start(self, time: Float[Array, ""]) -> Float[Array, ""]:
        return jnp.exp2(-time)


class InverseTime(Schedule):
    """A decay whose distance from `end` is divided by 1 + t / `steps`."""

    def share_of_start(self, time: Float[Array, ""]) -> Float[Array, ""]:
        return 1 / (1 + time)


Rate = Real | Schedule


def value_at(rate: Rate, clock: Time) -> Float[Array, ""]:
    """Return the value that a number or a schedule has at `clock`."""
    return rate(clock) if isinstance(rate, Schedule) else jnp.asarray(rate, jnp.float32)


def check_rate(name: str, value: Any, high: float) -> Rate:
    if isinstance(value, Schedule):
        check_real(f"{name}.start", value.start, high=high)
        check_real(f"{name}.end", value.end, high=high)
        return value
    if callable(value):
        raise TypeError(
            f"{name} must be a number or a schedule such as rljax.schedules.Linear(start, end, steps), "
            f"but got {value!r}. A function would recompile, and optax's count updates rather than steps."
        )
    return check_real(name, value, high=high)


def rate(default: Rate | None, high: float = math.inf) -> Any:
    """Declare a setting that takes a number or a schedule."""
    return setting(default, partial(check_rate, high=high), static=False)
