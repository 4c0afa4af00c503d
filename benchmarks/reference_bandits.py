"""Published bandit experiments. See reference.py."""

import numpy as np

from benchmarks.reference_checks import Findings, exact, simulated
from rljax import bandits

RUNS = 4000


def testbed() -> Findings:
    """The 10-armed testbed.

    S&B chapter 2, over 4000 runs of 1000 steps. For the gradient bandits, which the picture leaves out, every
    arm's mean is 4 higher.
    """
    optimist, gradient = bandits.Greedy(initial_value=5, learning_rate=0.1), bandits.GradientBandit(0.1)
    expected = {  # The policy and the shift; the last reward, the last optimal share, and the mean reward.
        "Greedy": (bandits.Greedy(), 0, 1.026, (0.356, 0.005), 1.016),
        "ε = 0.01": (bandits.EpsilonGreedy(0.01), 0, 1.320, (0.607, 0.005), 1.191),
        "ε = 0.1": (bandits.EpsilonGreedy(0.1), 0, 1.364, (0.801, 0.004), 1.306),
        "UCB, c = 2": (bandits.UCB1(c=2), 0, 1.492, (0.855, 0.004), 1.391),
        "Optimistic": (optimist, 0, 1.503, (0.861, 0.004), 1.298),
        "Gradient": (gradient, 4, 5.532, (0.853, 0.004), 5.352),
        "Gradient, no baseline": (gradient.replace(baseline=False), 4, 5.241, (0.499, 0.005), 5.085),
    }
    drawn = {}
    for name, (policy, shift, last, optimal, mean) in expected.items():
        curves = bandits.simulate(0, policy, bandits.Testbed(mean=shift), steps=1000, runs=RUNS)
        yield simulated(f"{name}: last reward", (last, 0.012, 10_000), curves.reward[-1], RUNS)
        yield simulated(f"{name}: last optimal share", (*optimal, 10_000), curves.optimal[-1], RUNS)
        yield simulated(f"{name}: mean reward", (mean, 0.006, 10_000), curves.reward.mean(), RUNS)
        drawn |= {} if shift else {name: curves}

    # The largest of ten standard normal draws has the standard deviation 0.587.
    best = drawn["Greedy"].reward.mean() + drawn["Greedy"].regret[-1] / 1000
    yield exact("The best arm's mean, as reward plus regret", 1.538753, best, 4 * 0.587 / np.sqrt(RUNS))
    yield bandits.plot(drawn)


def bernoulli_arms() -> Findings:
    """Bernoulli arms.

    The regret of UCB1 (Auer et al. 2002), KL-UCB (Garivier & Cappé 2011) and Thompson sampling on the means
    (0.6, 0.5, 0.3), over 4000 runs.
    """
    expected = {
        "UCB1": (bandits.UCB1(), {1000: (45.5, 0.3), 10_000: (133.7, 0.7)}),
        "KL-UCB": (bandits.KLUCB(), {1000: (21.0, 0.3), 10_000: (41.9, 0.5)}),
        "Thompson": (bandits.Thompson(), {1000: (18.8, 0.5), 10_000: (31.8, 1.3)}),
    }
    problem, drawn = bandits.Bernoulli([0.6, 0.5, 0.3]), {}
    for name, (policy, regrets) in expected.items():
        drawn[name] = bandits.simulate(0, policy, problem, steps=10_000, runs=RUNS, reports=100)
        for steps, regret in regrets.items():
            obtained = drawn[name].regret[steps // 100 - 1]
            yield simulated(f"{name}, {steps:,} steps", (*regret, 1000), obtained, RUNS)
    yield bandits.plot(drawn)


STUDIES = [testbed, bernoulli_arms]
