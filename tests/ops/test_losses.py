import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special

from rljax import ops


def test_no_gradient_flows_through_the_target():
    def loss(w):
        return ops.squared_loss(w * 1, ops.td_target(0, w * 2, False, gamma=0.9))

    assert_allclose(1 - 0.1 * jax.grad(loss)(1.0), 1.08, rtol=1e-6)


@pytest.mark.parametrize("loss", [ops.squared_loss, ops.huber_loss, ops.policy_gradient_loss])
def test_a_column_is_never_broadcast_against_a_row(loss):
    with pytest.raises(ValueError, match=r"\(2, 1\).*\(2,\)"):
        loss([[1], [2]], [1, 2])


def test_regression_losses():
    assert_allclose(ops.squared_loss([1, 2, 5], [1, 2, 2]), [0, 0, 4.5])
    assert_allclose(ops.huber_loss([0.5, -3], [0, 0]), [0.125, 2.5])
    assert_allclose(ops.huber_loss(3, 0, delta=2), 4)


@pytest.mark.parametrize("baseline", [0, 0.5, 7])
def test_a_baseline_leaves_the_expected_gradient_alone(baseline):
    def expected_loss(logits):
        log_probs = ops.Categorical(jnp.stack([logits] * 2)).log_prob(jnp.arange(2))
        return ops.policy_gradient_loss(log_probs, jnp.array([1, 0]) - baseline).mean()

    assert_allclose(-jax.grad(expected_loss)(jnp.zeros(2)), [0.25, -0.25])


def test_the_surrogate_is_clipped_only_where_that_is_pessimistic():
    log_ratio, advantage = np.log([1.5, 1.5, 0.5, 0.5, 1.1]), np.array([1, -1, 1, -1, 2])

    def loss(log_prob):
        return ops.clipped_surrogate_loss(log_prob, np.zeros(5), advantage, clip=0.2)

    assert_allclose(loss(log_ratio), [-1.2, 1.5, -0.5, 0.8, -2.2], rtol=1e-6)
    assert_allclose(jax.grad(lambda x: loss(x).sum())(log_ratio), [0, 1.5, -0.5, 0, -2.2], rtol=1e-6)


def test_standardising_survives_an_offset_and_a_constant():
    assert_allclose(ops.standardise([10000, 10001, 10002]), np.array([-1, 0, 1]) / np.sqrt(2 / 3), rtol=1e-6)
    assert_allclose(ops.standardise(np.full(7, 0.1)), 0)


def test_the_quantile_loss_is_the_papers_double_sum():
    rng = np.random.default_rng(0)
    quantiles, fractions, targets = rng.normal(size=(3, 2)), rng.random((3, 2)), rng.normal(size=(5, 2))
    expected = np.zeros(2)
    for i, j, b in np.ndindex(3, 5, 2):
        delta = targets[j, b] - quantiles[i, b]
        expected[b] += abs(fractions[i, b] - (delta < 0)) * special.huber(0.7, delta) / 0.7 / 5
    assert_allclose(ops.quantile_loss(quantiles, fractions, targets, kappa=0.7), expected, rtol=1e-5)
    slope = jax.grad(lambda targets: ops.quantile_loss(quantiles, fractions, targets).sum())(targets)
    assert not slope.any()
    with pytest.raises(ValueError, match=r"\[M, \*batch\]"):
        ops.quantile_loss(quantiles, fractions, targets[:, :1])


def test_the_quantile_loss_is_least_at_the_quantile():
    guesses = np.arange(101.0)[None]
    targets = np.broadcast_to(guesses.T, (101, 101))
    assert ops.quantile_loss(guesses, np.full((1, 101), 0.8), targets, kappa=0.01).argmin() == 80
