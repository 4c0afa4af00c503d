import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from rljax import ops

DRAWS = 40_000


def frequencies(actions, n):
    return np.bincount(actions, minlength=n) / len(actions)


@pytest.mark.parametrize(
    ("q", "epsilon", "allowed", "expected"),
    [
        ([0, 0, 0, 0], 0, None, [0.25] * 4),
        ([1, 1, 0], 0.3, None, [0.45, 0.45, 0.1]),
        ([0, 1], 0.5, None, [0.25, 0.75]),
        ([0, 9, 0], 1, [True, False, True], [0.5, 0, 0.5]),
        ([-2e9, 0], 0, [True, False], [1, 0]),
        ([-np.inf, 0], 0, [True, False], [1, 0]),
    ],
)
def test_epsilon_greedy_states_and_samples_the_same_probabilities(q, epsilon, allowed, expected):
    probs = ops.epsilon_greedy(np.tile(q, (DRAWS, 1)), epsilon, allowed)
    assert_allclose(probs[0], expected, atol=1e-7)
    sampled = frequencies(ops.sample(0, probs), len(q))
    assert_allclose(sampled, expected, atol=0.01)
    assert (sampled[np.equal(expected, 0)] == 0).all()


@pytest.mark.parametrize("q", [[0, 2], [1000, 1002]])
def test_softmax_neither_rescales_nor_overflows(q):
    assert_allclose(ops.softmax(q), [0.1192, 0.8808], atol=1e-4)
    assert_allclose(ops.softmax(q, temperature=2), [0.2689, 0.7311], atol=1e-4)


def test_masked_entropy_and_its_gradient_are_finite():
    def entropy(logits):
        return ops.Categorical(logits, [True, True, False]).entropy()

    assert_allclose(entropy(np.zeros(3)), np.log(2), rtol=1e-6)
    assert_allclose(jax.grad(entropy)(np.zeros(3)), 0, atol=1e-7)


def test_many_masked_actions_share_equally():
    allowed = np.arange(1400) % 2 == 0
    assert_allclose(ops.Categorical(np.zeros(1400), allowed).probs, allowed / 700, rtol=1e-5)


def test_no_legal_action_is_an_error_or_nan():
    for policy in (ops.greedy, ops.softmax):
        with pytest.raises(ValueError, match="no legal action"):
            policy([1, 2], allowed=[False, False])
        assert np.isnan(jax.jit(policy)(np.ones(2), allowed=np.zeros(2, bool))).all()


def test_pick_does_not_clamp_a_bad_index():
    assert_allclose(ops.pick([[1, 2], [3, 4], [5, 6]], [1, 2, -1]), [2, np.nan, np.nan])


def test_categorical_matches_scipy():
    logits, probs = np.log([1, 2, 5]) + 3, np.array([1, 2, 5]) / 8
    policy = ops.Categorical(np.tile(logits, (DRAWS, 1)))
    actions = policy.sample(1)
    assert stats.chisquare(np.bincount(actions), probs * DRAWS).pvalue > 1e-3
    assert_allclose(policy.log_prob(actions), np.log(probs[actions]), rtol=1e-5)
    assert_allclose(policy.entropy(), stats.entropy(probs), rtol=1e-5)
    assert_allclose(
        frequencies(ops.Categorical(np.tile([1, 1, 0], (DRAWS, 1))).mode(0), 3), [0.5, 0.5, 0], atol=0.01
    )


def test_gaussian_matches_scipy():
    mean, std = np.array([1.0, -2.0]), np.array([0.5, 3.0])
    policy = ops.Gaussian(np.tile(mean, (DRAWS, 1)), np.log(std))
    actions = np.asarray(policy.sample(0))
    assert stats.kstest(((actions - mean) / std).ravel(), "norm").pvalue > 1e-3
    assert_allclose(policy.log_prob(actions), stats.norm(mean, std).logpdf(actions).sum(-1), rtol=1e-5)
    assert_allclose(policy.entropy(), stats.norm(mean, std).entropy().sum(), rtol=1e-6)
    per_state = ops.Gaussian(policy.mean, np.tile(np.log(std), (DRAWS, 1)))
    assert_allclose(per_state.log_prob(actions), policy.log_prob(actions))
    assert_allclose(ops.Gaussian([0], [0]).log_prob([2]), -2.9189, atol=1e-4)


def test_a_squashed_gaussian_states_the_density_of_its_draws():
    mean, std = np.tile([0.3, -0.5], (4000, 1)), np.tile([0.5, 0.8], (4000, 1))
    action, log_prob = ops.SquashedGaussian(mean, np.log(std)).sample_with_log_prob(0)
    action = np.asarray(action, float)
    assert stats.kstest(np.arctanh(action[:, 1]), stats.norm(-0.5, 0.8).cdf).pvalue > 1e-3
    expected = stats.norm.logpdf(np.arctanh(action), mean, std) - np.log1p(-(action**2))
    assert_allclose(log_prob, expected.sum(1), atol=1e-3)


def test_a_saturated_action_keeps_a_finite_density_and_gradient():
    """Far out, log(1 - tanh² u) is log 4 - 2|u|, so the log-density grows by 2 for each unit of the mean."""

    def log_prob(mean):
        return ops.SquashedGaussian(mean, np.zeros(2)).sample_with_log_prob(0)[1]

    assert np.isfinite(log_prob(np.array([60.0, -60.0])))
    assert_allclose(jax.grad(log_prob)(np.array([60.0, -60.0])), [2, -2])
