import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from rljax.experiment.statistics import estimate, probability_of_improvement, value_of, widened_level

SCIPY = {"mean": np.mean, "median": np.median, "iqm": lambda x, axis=0: stats.trim_mean(x, 0.25, axis=axis)}


def scores(n, seed=0):
    return np.random.default_rng([n, seed]).gamma(2, size=n)


def test_the_iqm_leaves_out_the_outer_quarters():
    assert value_of("iqm", [0, 1, 2, 3, 4, 5, 6, 100]) == 3.5


@pytest.mark.parametrize("n", [2, 3, 5, 10, 51])
def test_the_default_interval_is_scipys_t(n):
    x = scores(n)
    assert_allclose(estimate(x), [x.mean(), *stats.ttest_1samp(x, 0).confidence_interval()])


@pytest.mark.parametrize("statistic", SCIPY)
@pytest.mark.parametrize("n", [5, 10, 51])
def test_bootstrap_intervals_are_scipys_at_the_widened_level(statistic, n):
    x, level = scores(n), 1 - 2 * stats.norm.sf(np.sqrt(n / (n - 1)) * stats.t.ppf(0.975, n - 1))
    expected = stats.bootstrap([x], SCIPY[statistic], confidence_level=level, method="percentile", rng=0)
    found = estimate([*x, np.nan], statistic=statistic.upper(), interval="bootstrap")
    assert_allclose(found, [SCIPY[statistic](x), *expected.confidence_interval])


def test_the_widening_vanishes_with_many_seeds():
    assert_allclose([widened_level([10**6]), widened_level([1000] * 50)], 0.95, atol=2e-4)


@pytest.mark.parametrize("statistic", SCIPY)
def test_one_seed_has_no_interval_and_none_no_value(statistic):
    assert_allclose(estimate([3, np.nan], statistic=statistic), [3, np.nan, np.nan])
    assert np.isnan(estimate([np.nan], statistic=statistic)).all()


def test_tasks_are_resampled_apart_and_weigh_alike():
    assert estimate([0] * 2, [10] * 8, [50] * 3) == (20, 20, 20)
    assert estimate([0] * 2, [10] * 8, [50] * 3, statistic="median") == (10, 10, 10)
    tasks = [scores(30, seed) + 100 * seed for seed in range(3)]
    value, low, high = estimate(*tasks)
    stderr = np.sqrt(sum(stats.sem(x) ** 2 for x in tasks)) / 3
    assert_allclose([value, high - low], [np.mean(tasks), 2 * 1.99 * stderr], rtol=0.04)
    assert_allclose(value_of("iqm", *tasks), stats.trim_mean(np.ravel(tasks), 0.25))


def test_the_probability_of_improvement_is_mann_and_whitneys():
    first, second = [scores(7).round(), scores(12)], [scores(9).round(), scores(5, 1)]
    expected = [
        stats.mannwhitneyu(x, y).statistic / x.size / y.size for x, y in zip(first, second, strict=True)
    ]
    value, low, high = probability_of_improvement(first, second)
    assert_allclose(value, np.mean(expected))
    assert_allclose(probability_of_improvement(second, first), [1 - value, 1 - high, 1 - low])


def test_a_failed_run_loses_and_a_few_wins_prove_little():
    assert probability_of_improvement([[np.nan, 5]], [[-1e30, 1]]).value == 0.5
    # With one run each this is one trial, and the interval is Wilson's.
    wilson = stats.binomtest(1, 1).proportion_ci(method="wilson")
    assert_allclose(probability_of_improvement([[2]], [[1]]), [1, wilson.low, 1])


@pytest.mark.slow
@pytest.mark.parametrize(("n", "least"), [(5, 0.85), (10, 0.89), (50, 0.9)])
def test_the_intervals_cover_the_truth_about_as_often_as_they_claim(n, least):
    random, trials = np.random.default_rng(n), 300
    for statistic in SCIPY:
        intervals = [
            estimate(random.normal(size=n), statistic=statistic, interval="bootstrap", resamples=999)
            for _ in range(trials)
        ]
        assert least <= np.mean([low <= 0 <= high for _, low, high in intervals]) <= 0.99
    truth = stats.norm.cdf(1 / np.sqrt(2))
    pairs = [
        probability_of_improvement([random.normal(1, size=n)], [random.normal(size=n)]) for _ in range(trials)
    ]
    assert least <= np.mean([low <= truth <= high for _, low, high in pairs]) <= 0.995
