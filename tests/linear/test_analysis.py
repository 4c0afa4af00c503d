import jax
import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose

import rljax
from rljax import dp, linear

P, R, FEATURES = [[0.5, 0.5, 0], [0, 0.5, 0.5], [0.5, 0, 0.5]], [0, 0, 1], [[1, 0], [1, 1], [1, 2]]


def test_the_worked_model():
    model = linear.linear_model(P, R, FEATURES)
    assert_allclose(model.reward_weights, [-1 / 6, 1 / 2])
    assert_allclose(model.dynamics, [[1, 0.75], [0, 0.25]], atol=1e-12)
    assert_allclose(model.reward_error, [1 / 6, -1 / 3, 1 / 6])
    assert_allclose(model.feature_error, [[0, -0.25], [0, 0.5], [0, -0.25]], atol=1e-12)
    assert_allclose(model.weights(gamma=0.9), [2.688172, 0.645161], atol=1e-6)


@pytest.mark.parametrize("transitions", [P, scipy.sparse.csr_array(P)], ids=["lists", "scipy"])
def test_the_worked_bellman_errors(transitions):
    error = linear.bellman_error(transitions, R, FEATURES, [1, 1], gamma=0.9)
    assert_allclose(error.total, [0.35, 0.25, -0.2])
    assert_allclose(error.model_term, [-0.058333, 0.116667, -0.058333], atol=1e-6)
    assert_allclose(error.value_term, [0.408333, 0.133333, -0.141667], atol=1e-6)
    weights = linear.lstd(FEATURES, R, np.array(P) @ FEATURES, gamma=0.9)
    error = linear.bellman_error(transitions, R, FEATURES, weights, gamma=0.9)
    assert_allclose([error.total, error.model_term], [[0.021505, -0.043011, 0.021505]] * 2, atol=1e-6)
    distance = FEATURES @ weights - np.linalg.solve(np.eye(3) - 0.9 * np.array(P), R)
    assert_allclose(
        linear.value_error(transitions, R, FEATURES, weights, gamma=0.9), np.mean(distance**2) ** 0.5
    )


@pytest.mark.parametrize("seed", range(40))
def test_the_terms_sum_to_the_error_and_lstd_leaves_no_value_term(seed):
    """On random processes that may end, with features of mixed sizes that may be dependent."""
    rng = np.random.default_rng(seed)
    transitions = rng.dirichlet(np.full(9, 0.3), 9) * rng.choice([1, 1, 0.5], (9, 1))
    rewards, distribution, gamma = rng.normal(size=9), rng.dirichlet(np.ones(9)), rng.uniform(0, 0.99)
    rank, sizes = rng.integers(1, 5), 10 ** rng.uniform(-3, 3, 4)
    span = rng.normal(size=(9, rank))
    features, weights = span @ rng.normal(size=(rank, 4)) * sizes, rng.normal(size=4) / sizes
    root = np.sqrt(distribution)
    projection = span @ np.linalg.pinv(root[:, None] * span) * root
    process, settings = (transitions, rewards, features), {"gamma": gamma, "distribution": distribution}

    error = linear.bellman_error(*process, weights, **settings)
    predicted, next_predicted = projection @ rewards, projection @ transitions @ features
    model_term = rewards - predicted + gamma * (transitions @ features - next_predicted) @ weights
    assert_allclose(error.model_term, model_term, atol=1e-7)
    assert_allclose(error.value_term, predicted + (gamma * next_predicted - features) @ weights, atol=1e-7)
    total = rewards + (gamma * transitions @ features - features) @ weights
    assert_allclose([error.total, error.model_term + error.value_term], [total, total], atol=1e-10)
    assert_allclose(error.reward_term, rewards - predicted, atol=1e-7)
    model = linear.linear_model(*process, distribution=distribution)
    assert_allclose(model.reward_error + gamma * model.feature_error @ weights, model_term, atol=1e-7)

    best = linear.lstd(features, rewards, transitions @ features, gamma=gamma, sample_weights=distribution)
    assert linear.projected_bellman_error(*process, best, **settings) < 1e-7
    assert_allclose(features @ model.weights(gamma=gamma), features @ best, atol=1e-6)


def test_samples_in_the_models_proportions_give_its_model_and_value_term():
    state, next_state = np.nonzero(P)
    log = state, np.array(R)[state], next_state
    model = linear.sampled_linear_model(*log, basis=FEATURES)
    assert_allclose(model.dynamics, [[1, 0.75], [0, 0.25]], atol=1e-12)
    error = linear.sampled_bellman_error(*log, basis=FEATURES, weights=[1, 1], gamma=0.9)
    assert_allclose(error.value_term, np.repeat([0.408333, 0.133333, -0.141667], 2), atol=1e-6)
    assert_allclose(error.model_term.reshape(3, 2).mean(1), [-0.058333, 0.116667, -0.058333], atol=1e-6)


def test_without_discounting_an_absorbing_state_is_worth_nothing():
    process = [[0.5, 0.5], [0, 1]], [1, 0]
    assert_allclose(linear.true_values(*process, gamma=1), [2, 0], atol=1e-9)
    features = np.array([[1e6, 1], [-1e6, 1]])
    assert_allclose(features @ linear.linear_model(*process, features).weights(gamma=1), [2, 0], atol=1e-3)


def test_analysis_under_jit_and_vmap():
    def split(transitions, weights):
        return linear.bellman_error(transitions, R, FEATURES, weights, gamma=0.9).value_term

    terms = jax.jit(jax.vmap(split))(np.array([P, 2 * np.array(P)]), np.ones((2, 2)))
    assert_allclose(terms[0], [0.408333, 0.133333, -0.141667], atol=1e-5)
    assert np.isnan(terms[1]).all()


def test_a_reward_process_has_the_planners_values():
    mdp = dp.problems.gridworld_4x4()
    values = linear.true_values(*linear.reward_process(mdp), gamma=1)
    assert_allclose(values[:8], [0, -14, -20, -22, -14, -18, -20, -20], atol=1e-9)
    q = linear.true_values(*linear.reward_process(dp.problems.forest(), [0, 0, 0], by_action=True), gamma=0.9)
    assert_allclose(q.reshape(3, 2).T, [[26.244, 29.484, 33.484], 0.9 * 26.244 + np.arange(3)])


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"transitions": [P[0], [0.5, 0.5, 0.5], P[2]]}, "row 1 sums to 1.5"),
        ({"transitions": [P[0], P[1], [1.5, -0.5, 0]]}, "negative chance at row 2"),
        ({"transitions": [P[0], P[1], [np.nan, 0, 0]]}, "row 2 sums to nan"),
        ({"transitions": np.ones((3, 2, 3)) / 3}, "call reward_process"),
        ({"features": [[1, 0], [1, np.nan], [1, 2]]}, "nan at row 1"),
        ({"features": FEATURES[:2]}, "features has 2 rows"),
        ({"weights": [1, 1, 1]}, r"weights must have shape \[k\]"),
        ({"distribution": [1, -1, 1]}, "row 1"),
    ],
)
def test_bad_input_is_refused_with_its_row(changes, message):
    given = {"transitions": P, "rewards": R, "features": FEATURES, "weights": [1, 1]}
    with pytest.raises(ValueError, match=message):
        linear.bellman_error(**given | changes, gamma=0.9)


def test_the_pictures_show_what_they_were_given():
    (ax,) = rljax.plot.fitted_values([1, 2], {"LSTD": [3, 4]}).axes
    assert {line.get_label(): list(line.get_ydata()) for line in ax.lines} == {"true": [1, 2], "LSTD": [3, 4]}
    (ax,) = rljax.plot.error_terms([1, 2], [3, 1], [4, 0]).axes
    assert [list(line.get_ydata()) for line in ax.lines] == [[3, 1], [4, 0], [5, 1]]
    with pytest.raises(ValueError, match="one length"):
        rljax.plot.fitted_values([1, 2], [1, 2, 3])
