import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose

from rljax import Clock, schedules


@pytest.mark.parametrize("start", [2**31 - 4, 2**32 - 4, 2**24, 2**40])
def test_the_clock_counts_past_every_32_bit_limit(start):
    assert jax.jit(lambda clock: clock.after(8).after(1))(Clock.at(start)).read() == start + 9


@pytest.mark.parametrize("period", [1, 3, 10, 65_537, 10**7 + 19, 2**31 - 1])
def test_periods_match_integer_arithmetic(period):
    rng = np.random.default_rng(period)
    both = jax.jit(lambda clock, within: (clock.phase(period), clock.firings(period, within)))
    for bits in (8, 31, 32, 33, 45, 62):
        now, within = int(rng.integers(2 ** (bits - 1), 2**bits)), int(rng.integers(2**31 - 1))
        assert both(Clock.at(now), within) == (now % period, (now + within) // period - now // period)


def test_until_stops_at_zero():
    assert [Clock.at(now).until(10) for now in (0, 7, 10, 2**31 + 1, 2**32 + 1)] == [10, 3, 0, 0, 0]


@pytest.mark.parametrize(
    ("kind", "expected"),
    [
        (schedules.Linear, [1, 0.55, 0.1, 0.1, 0.1]),
        (schedules.Cosine, [1, 0.55, 0.1, 0.1, 0.1]),
        (schedules.Exponential, [1, 0.1 + 0.9 / 2**0.5, 0.55, 0.325, 0.1]),
        (schedules.InverseTime, [1, 0.7, 0.55, 0.4, 0.1]),
    ],
)
def test_schedules(kind, expected):
    assert_allclose([kind(1, 0.1, 1e3)(now) for now in (0, 500, 1000, 2000, 2**32 + 5)], expected, atol=1e-6)


def test_cosine_leaves_its_start_slowly():
    assert_allclose(schedules.Cosine(1, 0, 3)(1), 0.75, rtol=1e-6)
