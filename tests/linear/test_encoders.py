import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose

import rljax
from rljax import dp, linear

RAW = np.array([[1, 0, 1], [1, 0, 2], [0, 1, 0], [0, 1, 3]])
P, R = np.array([[0.1, 0.1, 0.4, 0.4]] * 2 + [[0.5, 0.25, 0.25, 0]] * 2), [1, 1, 0, 0]
VALUES = [5.183946, 5.183946, 4.515050, 4.515050]


@pytest.mark.parametrize("width", [2, 3])
def test_predictively_optimal_features_have_no_bellman_error(width):
    encoder = linear.fit_encoder(RAW, P @ RAW, R, width=width)
    features, weights = encoder.encode(RAW), encoder.weights(gamma=0.9)
    assert encoder.residual < 1e-12
    assert_allclose(features @ weights, VALUES, atol=1e-6)
    assert_allclose(R + 0.9 * P @ features @ weights - features @ weights, 0, atol=1e-12)


def test_too_narrow_an_encoder():
    encoder = linear.fit_encoder(RAW, P @ RAW, R, width=1)
    features = encoder.encode(RAW)
    assert_allclose(encoder.residual**2, 1.195754, atol=1e-6)
    assert_allclose(linear.predictive_residual(features, P @ RAW, R) ** 2, 1.195754, atol=1e-6)
    error = linear.bellman_error(P, R, features, encoder.weights(gamma=0.9), gamma=0.9)
    assert_allclose(abs(error.total).max(), 0.860514, atol=1e-6)


def test_the_theorem_fails_for_a_nonlinear_encoder():
    raw, chain, rewards = np.array([1, 2, 3]), np.eye(3)[[1, 2, 2]], [0, 0, 1]
    features = np.c_[np.minimum(raw + 1, 3), raw == 3]
    assert linear.predictive_residual(features, chain @ raw, rewards) < 1e-12
    assert_allclose(linear.true_values(chain, rewards, gamma=0.5), [0.5, 1, 2])
    best = linear.brm(features, rewards, chain @ features, gamma=0.5)
    error = linear.bellman_error(chain, rewards, features, best, gamma=0.5)
    assert_allclose(np.linalg.norm(error.total), 0.162221, atol=1e-6)


def test_under_jit_in_float32():
    @jax.jit
    def values(raw):
        encoder = linear.fit_encoder(raw, P @ raw, R, width=2)
        return encoder.encode(raw) @ encoder.weights(gamma=0.9)

    assert_allclose(values(np.float32(RAW * [1, 100, 0.01])), VALUES, atol=2e-3)


def test_from_samples_it_is_reduced_rank_regression():
    rng = np.random.default_rng(0)
    raw = rng.normal(size=(60, 5)) @ rng.normal(size=(5, 6))  # The columns are dependent.
    next_raw, rewards, terminated = rng.normal(size=(60, 6)), rng.normal(size=60), rng.random(60) < 0.2
    targets = np.c_[next_raw * ~terminated[:, None], rewards]
    left, strength, right = np.linalg.svd(raw @ np.linalg.pinv(raw) @ targets, full_matrices=False)
    best = left[:, :3] * strength[:3] @ right[:3]
    encoder = linear.fit_encoder(raw, next_raw, rewards, terminated, width=3)
    assert_allclose(encoder.encode(raw) @ encoder.decoder, best, atol=1e-9)
    assert_allclose(encoder.residual, np.linalg.norm(best - targets))


def test_for_action_values_it_is_lstdq_on_the_encoded_pairs():
    mdp, policy = dp.problems.chain_walk(8), [0, 0, 1, 0, 1, 1, 1, 1]
    transitions, rewards = linear.reward_process(mdp, policy, by_action=True)
    raw = linear.PerAction(linear.OneHot(8), 2).matrix(np.divmod(np.arange(16), 2))
    features = linear.fit_encoder(raw, transitions @ raw, rewards, width=5).encode(raw)
    matrix = features.T @ (features - 0.9 * transitions @ features)
    weights = linear.lstdq(mdp, basis="onehot", policy=policy, gamma=0.9, width=5)
    assert_allclose(weights.T.ravel(), features @ np.linalg.solve(matrix, features.T @ rewards), atol=1e-9)


def test_policy_iteration_with_an_encoder_that_is_just_wide_enough():
    """A deterministic policy's successors span one dimension for each state, and the rewards one more."""
    mdp = dp.problems.chain_walk(20)
    result = linear.lspi(mdp, basis="onehot", gamma=0.9, width=21)
    assert result.converged
    assert result.encoder.shape == (40, 21)
    assert_allclose(result.weights.T, dp.solve(mdp).action_values, atol=1e-6)


@pytest.mark.slow
@pytest.mark.optimised
def test_encoded_features_balance_the_pendulum_from_pixels():
    env = rljax.envs.PixelPendulum(height=4, time_limit=500)
    log = rljax.collect(0, "random", env, steps=6000, num_envs=10)
    result = linear.lspi(log, basis=linear.Motion(), gamma=0.95, ridge=1, width=60, max_iterations=6)
    assert rljax.evaluate(1, result, env, episodes=10).lengths.mean() > 250  # Random actions last about 9.


def test_complaints_use_the_encoders_names():
    with pytest.raises(ValueError, match="next_raw must be finite, but has nan at row 2"):
        linear.fit_encoder(RAW, P @ RAW * [[1], [1], [np.nan], [1]], R, width=1)
    with pytest.raises(ValueError, match="at most the number of raw features, 3"):
        linear.fit_encoder(RAW, P @ RAW, R, width=4)
