"""Badly scaled, inconsistent and ill-formed problems."""

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose

import rljax
from rljax import dp, linear

ENDLESS = np.array([[0, 0], [0, 1.0]])


def test_a_huge_feature_does_not_hide_a_small_one():
    states = np.arange(1000)
    rewards, powers = 1 + np.sin(states / 200), np.vander(states * 1.0, 7, increasing=True)
    weights = linear.lstd(states, rewards, states, gamma=0, basis=linear.Polynomial(6))
    assert_allclose(powers @ weights, np.polynomial.Polynomial.fit(states, rewards, 6)(states), atol=1e-6)


def test_a_large_reward_does_not_excuse_a_small_one_that_never_ends():
    with pytest.raises(dp.ConvergenceError):
        linear.true_values(ENDLESS, [1e4, -1], gamma=1)
    with pytest.raises(dp.ConvergenceError):
        linear.lstd(np.eye(2), [1e4, -1], ENDLESS, gamma=1)
    traced = jax.jit(lambda rewards: linear.lstd(np.eye(2), rewards, ENDLESS, gamma=1))
    assert np.isnan(traced(np.array([100.0, -1]))).all()


def test_true_values_near_no_discount_are_right_in_float32():
    values = jax.jit(lambda rewards: linear.true_values(ENDLESS, rewards, gamma=1 - 2**-17))(
        np.array([100.0, -1])
    )
    assert_allclose(values, [100, -(2**17)], rtol=1e-5)


def test_a_direction_that_is_too_weak_to_solve_for_is_not_dropped_in_silence(recwarn):
    x = np.random.default_rng(0).normal(size=200)
    twice, offset = np.c_[x, x, np.ones(200)], np.c_[np.ones(200), 1e6 + x]
    assert_allclose(twice @ linear.lstd(twice, x, twice, gamma=0), x, atol=1e-9)
    assert not recwarn
    with pytest.warns(RuntimeWarning, match="nearly dependent"):
        linear.lstd(offset, x, offset, gamma=0)


def test_a_gap_between_parts_draws_a_warning():
    eye = np.eye(3)
    first, second = (eye[[0]], [0.0], eye[[1]], [False]), (eye[[2, 2]], [1.0, 3], eye[[2, 2]], [True, True])
    with pytest.warns(UserWarning, match="after row 0 of part 0"):
        linear.lstd(iter([first, second]), gamma=0.9, lam=1)
    assert_allclose(linear.lstd(iter([(*first, [True]), second]), gamma=0.9, lam=1), [0, 0, 2], atol=1e-9)


@pytest.mark.parametrize("tilings", [3, 5, 6])
def test_every_entry_gets_every_shift(tilings):
    tiles, line = linear.Tiles(tilings, 4, low=0, high=1), np.linspace(0.001, 0.999, 500)
    for entry in range(3):
        points = np.where(np.arange(3) == entry, line[:, None], 0.5)
        assert len(np.unique(tiles.matrix(points), axis=0)) == 4 * tilings


def test_the_analysis_takes_a_name_or_a_function_for_its_features():
    for features in ("one-hot", lambda state: jax.nn.one_hot(state, 2)):
        assert_allclose(linear.bellman_error(ENDLESS, [1, 2], features, [0, 10], gamma=0.5).total, [1, -3])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (
            lambda: linear.lstd(np.eye(2), [1, 1], ENDLESS, gamma=0, sample_weights=[0, 0]),
            "no row any weight",
        ),
        (lambda: linear.PerAction(linear.Raw(), 2)((np.ones(1), np.array([3.0, -1]))), "finite|chances"),
        (lambda: linear.Function(lambda s: np.array([1.0, s]))(1.0), "jax.numpy"),
        (
            lambda: rljax.train(
                0, rljax.agents.LinearTD(features="fourier", lam=0.9, trace="replacing"), "RandomWalk", 9
            ),
            "replacing trace would keep nothing",
        ),
    ],
)
def test_what_would_mislead_is_refused(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call()


def test_one_model_serves_a_float32_program_and_then_a_float64_call():
    model, policy = dp.problems.chain_walk(7), np.full((7, 2), [1 / 3, 2 / 3])
    single = jax.jit(lambda policy: dp.evaluate_policy(model, policy))
    rounded = single(policy)
    assert_allclose(dp.evaluate_policy(model, policy), rounded, rtol=1e-4)
    assert dp.solve(model).error_bound < 1e-8
