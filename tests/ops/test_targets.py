import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose

from rljax import ops


def test_termination_drops_the_bootstrap_whatever_it_holds():
    assert_allclose(ops.td_target([1, 1, 1], [10, np.nan, 10], [True, True, False], gamma=0.9), [1, 1, 10])


def test_double_q_selects_online_and_evaluates_with_the_target():
    assert_allclose(ops.double_q_target(0, [1, 2], [5, 3], False, gamma=0.9), 2.7, rtol=1e-6)
    assert_allclose(ops.q_learning_target(0, [5, 3], False, gamma=0.9), 4.5)


def test_double_q_averages_over_ties():
    assert ops.double_q_target(0, [2, 2, 0], [1, 3, 9], False, gamma=1) == 2


def test_targets_respect_the_mask():
    assert_allclose(ops.q_learning_target(0, [5, 1], False, gamma=0.9, next_allowed=[False, True]), 0.9)
    assert_allclose(ops.double_q_target(0, [5, 1], [5, 1], False, gamma=0.9, next_allowed=[False, True]), 0.9)


@pytest.mark.parametrize(
    "target", [ops.q_learning_target, lambda r, q, *a, **k: ops.double_q_target(r, q, q, *a, **k)]
)
def test_no_legal_action_is_harmless_only_after_termination(target):
    def value(q, terminated):
        return target(1, q, terminated, gamma=0.9, next_allowed=[False, False])

    q = jnp.array([5.0, 1.0])
    assert value(q, True) == 1
    assert_allclose(jax.grad(value)(q, True), 0)
    assert not np.isfinite(value(q, False))


def test_expected_sarsa_uses_the_stated_probabilities():
    q = [1, 1, 0]
    assert_allclose(
        ops.expected_sarsa_target(0, q, ops.epsilon_greedy(q, 0.3), False, gamma=1), 0.9, rtol=1e-6
    )


def test_each_sample_may_have_its_own_discount():
    assert_allclose(ops.td_target([1, 1, 1], [8, 8, 8], [0, 0, 1], gamma=[0.5, 0.25, 0.5]), [5, 3, 1])
    with pytest.raises(ValueError, match="gamma must be in"):
        ops.td_target([1, 1], [8, 8], [0, 0], gamma=[0.5, 1.5])
    with pytest.raises(ValueError, match="one shape"):
        ops.td_target([1, 1], [8, 8], [0, 0], gamma=[[0.5], [0.5]])
