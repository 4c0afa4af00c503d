"""The policies in numba, with a thread and a NumPy generator for each core.

Each keeps what changes with one arm's pulls, so that a step does as little as it can. Among tied arms
it takes the first, which is cheaper than rljax's random choice.
"""

import math
import os
from concurrent.futures import ThreadPoolExecutor

import numba
import numpy as np

from benchmarks.bandits import CONTEXTUAL, EPSILON, GAMMA, LEARNING_RATE, POLICIES, TEMPERATURE, Study
from benchmarks.harness import Job

numba.njit(lambda: 0)()  # Starting LLVM is no part of compiling.

OPTIONS = {"fastmath": True, "nogil": True, "error_model": "numpy"}
inline = numba.njit(inline="always", **OPTIONS)

UNTRIED = 1e30


@inline
def draw(rng, weights, whole):
    point = rng.random() * whole
    for arm in range(len(weights) - 1):
        point -= weights[arm]
        if point < 0:
            return arm
    return len(weights) - 1


@inline
def kl_bound(p, radius):
    """Three steps of Newton's method from an upper bound, as rljax takes."""
    if p >= 1 or radius <= 0:
        return p
    if p <= 0:
        return -math.expm1(-radius)
    rest = 1 - p
    rise = min(radius + math.sqrt(radius * (radius + 2 * p)), math.sqrt(2 * radius * min(rest, 0.25)))
    z = -math.log(1 - rise / rest) if rise < rest else (radius - p * math.log(p)) / rest
    for _ in range(3):
        q = 1 - rest * math.exp(-z)
        z -= (rest * z - p * math.log(q / p) - radius) * q / (q - p)
    return 1 - rest * math.exp(-z)


@inline
def record(sums, reward, gap, regret):
    sums[0] += reward
    sums[1] += reward * reward
    sums[2] += gap == 0
    sums[3] += regret
    sums[4] += regret * regret


def bernoulli_study(policy):
    """Compile the loop for one policy. Its name is a constant there, so the others' branches vanish."""
    greedy, softmax, gradient, ucb, kl, beta, gaussian, exp3 = (policy == name for name in POLICIES[:8])

    @numba.njit(**OPTIONS)
    def play(rng, table, runs, steps):
        arms = table.shape[1]
        sums, pulls = np.zeros((steps, 5)), np.zeros((runs, arms), np.int32)
        log_time = np.log(np.maximum(np.arange(steps), 1))
        width = np.sqrt(2 * log_time)
        for run in range(runs):
            means, counts, totals = table[run], pulls[run], np.zeros(arms)
            value, cached = np.full(arms, UNTRIED if ucb else 0.0), np.ones(arms)
            best, regret, whole, baseline = means.max(), 0.0, float(arms), 0.0
            for step in range(steps):
                if softmax or gradient:
                    arm = draw(rng, cached, whole)
                elif (greedy and rng.random() < EPSILON) or (exp3 and rng.random() < GAMMA):
                    arm = int(rng.random() * arms)
                elif exp3:
                    arm = draw(rng, cached, whole)
                else:
                    arm, top = 0, -UNTRIED
                    for k in range(arms):
                        if ucb:
                            score = value[k] + width[step] * cached[k]
                        elif kl:
                            score = kl_bound(value[k], log_time[step] / counts[k]) if counts[k] else UNTRIED
                        elif beta:
                            wins = rng.standard_gamma(1 + totals[k])
                            score = wins / (wins + rng.standard_gamma(1 + counts[k] - totals[k]))
                        elif gaussian:
                            score = value[k] + cached[k] * rng.standard_normal()
                        else:
                            score = value[k]
                        if score > top:
                            arm, top = k, score

                reward = 1.0 if rng.random() < means[arm] else 0.0
                counts[arm] += 1
                totals[arm] += reward
                regret += best - means[arm]
                record(sums[step], reward, best - means[arm], regret)

                if gradient:
                    baseline += (reward - baseline) / (step + 1)
                    change = LEARNING_RATE * (reward - baseline)
                    value[arm] += change
                    change, whole = change / whole, 0.0
                    for k in range(arms):
                        value[k] -= change * cached[k]
                        cached[k] = math.exp(value[k])
                        whole += cached[k]
                elif softmax or exp3:
                    if softmax:
                        weight = math.exp(totals[arm] / counts[arm] / TEMPERATURE)
                    else:
                        chance = (1 - GAMMA) * cached[arm] / whole + GAMMA / arms
                        weight = cached[arm] * math.exp(GAMMA / arms * reward / chance)
                    whole += weight - cached[arm]
                    cached[arm] = weight
                    if whole > UNTRIED:
                        cached /= whole
                        whole = 1.0
                elif not beta:
                    value[arm] = totals[arm] / (counts[arm] + gaussian)
                    if ucb or gaussian:
                        cached[arm] = 1 / math.sqrt(counts[arm] + gaussian)
        return sums, pulls

    return play


def linear_study(policy, features):
    sampling = policy == "LinearThompson"

    @numba.njit(**OPTIONS)
    def play(rng, table, runs, steps):
        arms = len(table)
        sums, pulls = np.zeros((steps, 5)), np.zeros((runs, arms), np.int32)
        x, direction, means = np.empty(features), np.empty(features), np.empty(arms)
        for run in range(runs):
            weights, inverse = np.zeros((arms, features)), np.zeros((arms, features, features))
            for i in range(features):
                inverse[:, i, i] = 1
            regret = 0.0
            for step in range(steps):
                for i in range(features):
                    x[i] = rng.standard_normal() / math.sqrt(features)
                arm, top, best, expected, spread = 0, -UNTRIED, -UNTRIED, 0.0, 0.0
                for k in range(arms):
                    mean = estimate = variance = 0.0
                    for i in range(features):
                        mean += table[k, i] * x[i]
                        estimate += weights[k, i] * x[i]
                        for j in range(features):
                            variance += x[i] * inverse[k, i, j] * x[j]
                    means[k], best = mean, max(best, mean)
                    score = estimate + math.sqrt(variance) * (rng.standard_normal() if sampling else 1.0)
                    if score > top:
                        arm, top, expected, spread = k, score, estimate, variance

                reward = means[arm] + rng.standard_normal()
                pulls[run, arm] += 1
                regret += best - means[arm]
                record(sums[step], reward, best - means[arm], regret)

                for i in range(features):  # Sherman and Morrison's update.
                    direction[i] = 0
                    for j in range(features):
                        direction[i] += inverse[arm, i, j] * x[j]
                for i in range(features):
                    gain = direction[i] / (1 + spread)
                    weights[arm, i] += gain * (reward - expected)
                    for j in range(features):
                        inverse[arm, i, j] -= gain * direction[j]
        return sums, pulls

    return play


def simulate(policy: str, study: Study) -> Job:
    table, contextual = study.table(policy), policy in CONTEXTUAL
    play = linear_study(policy, study.features) if contextual else bernoulli_study(policy)
    shares = np.array_split(np.arange(study.runs), min(os.cpu_count(), study.runs))
    pool = ThreadPoolExecutor(len(shares))

    def one_share(rng: np.random.Generator, runs: np.ndarray) -> np.ndarray:
        return play(rng, table if contextual else table[runs[0] :], len(runs), study.steps)[0]

    def regret() -> float:
        generators = np.random.Generator(np.random.SFC64(0)).spawn(len(shares))
        return sum(pool.map(one_share, generators, shares))[-1, 3] / study.runs

    return study.job(regret)
