"""Whole studies against figures from independent float64 simulations, each within four standard errors."""

import numpy as np
import pytest

from rljax import bandits
from rljax.bandits import KLUCB, UCB1, EpsilonGreedy, GradientBandit, Greedy, Thompson, simulate

pytestmark = [pytest.mark.slow, pytest.mark.optimised]
RUNS = 4000


def agrees(value, expected, stderr, their_runs):
    return value == pytest.approx(expected, abs=4 * stderr * np.sqrt(1 + their_runs / RUNS))


@pytest.mark.parametrize(
    ("policy", "shift", "last_reward", "percent_optimal", "mean_reward"),
    [
        (Greedy(), 0, 1.026, (35.6, 0.5), 1.016),
        (EpsilonGreedy(0), 0, 1.026, (35.6, 0.5), 1.016),
        (EpsilonGreedy(0.01), 0, 1.320, (60.7, 0.5), 1.191),
        (EpsilonGreedy(0.1), 0, 1.364, (80.1, 0.4), 1.306),
        (UCB1(c=2), 0, 1.492, (85.5, 0.4), 1.391),
        (EpsilonGreedy(0, initial_value=5, learning_rate=0.1), 0, 1.503, (86.1, 0.4), 1.298),
        (GradientBandit(0.1), 4, 5.532, (85.3, 0.4), 5.352),
        (GradientBandit(0.1, baseline=False), 4, 5.241, (49.9, 0.5), 5.085),
    ],
    ids=str,
)
def test_the_ten_armed_testbed(policy, shift, last_reward, percent_optimal, mean_reward):
    curves = simulate(0, policy, bandits.Testbed(mean=shift), steps=1000, runs=RUNS)
    reward, optimal, regret = map(np.float64, (curves.reward, curves.optimal, curves.regret))
    assert agrees(reward[-1], last_reward, 0.012, 10_000)
    assert agrees(100 * optimal[-1], *percent_optimal, 10_000)
    assert agrees(reward.mean(), mean_reward, 0.006, 10_000)
    # The largest of ten standard normal draws has mean 1.538753 and standard deviation 0.587.
    assert agrees(reward.mean() + regret[-1] / 1000, shift + 1.538753, 0.587 / np.sqrt(RUNS), 0)


@pytest.mark.parametrize(
    ("policy", "at_1000", "at_10000"),
    [
        (UCB1(), (45.5, 0.3), (133.7, 0.7)),
        (KLUCB(), (21.0, 0.3), (41.9, 0.5)),
        (Thompson(), (18.8, 0.5), (31.8, 1.3)),
    ],
    ids=str,
)
def test_regret_on_three_bernoulli_arms(policy, at_1000, at_10000):
    curves = simulate(0, policy, bandits.Bernoulli([0.6, 0.5, 0.3]), steps=10_000, runs=RUNS, reports=10)
    assert agrees(float(curves.regret[0]), *at_1000, 1000)
    assert agrees(float(curves.regret[-1]), *at_10000, 1000)
    by_run = np.asarray(curves.pulls) @ [0, 0.1, 0.3]
    np.testing.assert_allclose(curves.regret[-1], by_run.mean(), rtol=1e-5)
    np.testing.assert_allclose(curves.stderr.regret[-1], by_run.std(ddof=1) / np.sqrt(RUNS), rtol=1e-4)
