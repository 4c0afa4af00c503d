import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose

from rljax import ops

NONE, MIDDLE = [0, 0, 0], [0, 1, 0]


@pytest.mark.parametrize(
    ("terminated", "truncated", "lam", "expected"),
    [
        (NONE, NONE, 0.5, [6.6875, 12.75, 23]),
        (NONE, NONE, 0, [6, 12, 23]),
        (NONE, NONE, 1, [7.75, 13.5, 23]),
        (MIDDLE, NONE, 0.5, [4, 2, 23]),
        (NONE, MIDDLE, 0.5, [6.5, 12, 23]),
        (MIDDLE, MIDDLE, 0.5, [4, 2, 23]),
    ],
)
def test_lambda_returns_at_each_kind_of_end(terminated, truncated, lam, expected):
    assert_allclose(
        ops.lambda_returns([1, 2, 3], [10, 20, 40], terminated, truncated, gamma=0.5, lam=lam), expected
    )


def test_lambda_returns_are_not_shifted_by_a_step():
    assert_allclose(
        ops.lambda_returns([1, 2, 3], [10, 20, 30], NONE, NONE, gamma=0.5, lam=0.5), [6.375, 11.5, 18]
    )


def test_gae_does_not_leak_across_episodes():
    assert_allclose(ops.gae([1, 1], [0, 0], [10, 0], [0, 1], [1, 0], gamma=0.9, lam=0.5), [10, 1])


@pytest.mark.parametrize(("terminated", "truncated", "expected"), [(NONE, MIDDLE, 4), (MIDDLE, NONE, 2)])
def test_n_step_window_shortens_at_an_end(terminated, truncated, expected):
    assert ops.n_step_returns([1, 2, 99], [99, 8, 99], terminated, truncated, gamma=0.5, n=3)[0] == expected


def test_discounted_returns_stop_at_either_end():
    returns = ops.discounted_returns([1, 2, 3, 4, 5], [0, 1, 0, 0, 0], [0, 0, 1, 0, 0], gamma=0.5)
    assert_allclose(returns, [2, 2, 3, 6.5, 5])


def forward_n_step(reward, next_value, terminated, truncated, gamma, t, n):
    total = 0
    for k in range(n):
        total += gamma**k * reward[t + k]
        if terminated[t + k]:
            return total
        if truncated[t + k] or t + k + 1 == len(reward) or k + 1 == n:
            return total + gamma ** (k + 1) * next_value[t + k]
    raise AssertionError


@pytest.mark.parametrize("seed", range(5))
def test_returns_match_their_forward_definitions_on_a_batch(seed):
    rng, (steps, streams) = np.random.default_rng(seed), (9, 3)
    reward, next_value = rng.normal(size=(2, steps, streams))
    terminated, truncated = rng.random((2, steps, streams)) < 0.15
    gamma, lam = rng.random(2)
    inputs = reward, next_value, terminated, truncated
    by_stream = np.transpose(inputs, (2, 0, 1))
    by_n = np.array([
        [[forward_n_step(*stream, gamma, t, n) for stream in by_stream] for t in range(steps)]
        for n in range(1, steps + 1)
    ])  # fmt: skip
    for n in (1, 3, steps + 5):
        assert_allclose(ops.n_step_returns(*inputs, gamma=gamma, n=n), by_n[min(n, steps) - 1], atol=1e-5)
    weights = np.append((1 - lam) * lam ** np.arange(steps - 1), lam ** (steps - 1))
    mixed = np.tensordot(weights, by_n, 1)
    assert_allclose(jax.jit(ops.lambda_returns)(*inputs, gamma=gamma, lam=lam), mixed, atol=1e-5)
    value = np.vstack([rng.normal(size=(1, streams)), next_value[:-1]])
    assert_allclose(ops.gae(reward, value, *inputs[1:], gamma=gamma, lam=lam), mixed - value, atol=1e-5)


def test_bad_arguments_are_named():
    with pytest.raises(ValueError, match=r"gamma must be in \[0, 1\], but got 1.5"):
        ops.discounted_returns([1], [0], [0], gamma=1.5)
    with pytest.raises(ValueError, match=r"reward \(2,\), next_value \(2, 1\)"):
        ops.lambda_returns([1, 2], [[1], [2]], [0, 0], [0, 0], gamma=1, lam=1)
    with pytest.raises(ValueError, match="n must be a whole number"):
        ops.n_step_returns([1], [1], [0], [0], gamma=1, n=0)
