"""The policies in NumPy, vectorised over the runs. Among tied arms they take the first."""

import numpy as np

from benchmarks.bandits import CONTEXTUAL, EPSILON, GAMMA, LEARNING_RATE, TEMPERATURE, Study
from benchmarks.harness import Job


class Policy:
    """`at` indexes the pulled arms in a flattened [runs, arms] array."""

    def __init__(self, study: Study, rng: np.random.Generator) -> None:
        self.study, self.rng, self.shape = study, rng, (study.runs, study.arms)
        self.counts, self.totals, self.value = np.zeros((3, *self.shape))
        self.cached = np.ones(self.shape)

    def count(self, at, reward):
        counts, totals = self.counts.take(at) + 1, self.totals.take(at) + reward
        self.counts.put(at, counts)
        self.totals.put(at, totals)
        return counts, totals

    def learn(self, step, at, reward):
        counts, totals = self.count(at, reward)
        self.value.put(at, totals / counts)
        return counts

    def draw(self, weights):
        running = weights.cumsum(1)
        self.whole = running[:, -1]
        return (running > (self.rng.random(len(running)) * self.whole)[:, None]).argmax(1)

    def explore(self, chance, arm):
        coin = self.rng.random(len(arm))
        return np.where(coin < chance, (coin * (self.study.arms / chance)).astype(int), arm)


class EpsilonGreedy(Policy):
    def choose(self, step):
        return self.explore(EPSILON, self.value.argmax(1))


class Softmax(Policy):
    def choose(self, step):
        return self.draw(self.cached)

    def learn(self, step, at, reward):
        counts, totals = self.count(at, reward)
        self.cached.put(at, np.exp(totals / counts / TEMPERATURE))


class GradientBandit(Policy):
    baseline = 0.0

    def choose(self, step):
        return self.draw(np.exp(self.value, out=self.cached))

    def learn(self, step, at, reward):
        self.count(at, reward)
        self.baseline += (reward - self.baseline) / (step + 1)
        change = LEARNING_RATE * (reward - self.baseline)
        self.value -= (change / self.whole)[:, None] * self.cached
        self.value.put(at, self.value.take(at) + change)


class UCB1(Policy):
    def choose(self, step):
        if step < self.study.arms:
            return np.full(self.study.runs, step)
        return self.indices(np.log(step)).argmax(1)

    def indices(self, log_time):
        return self.value + np.sqrt(2 * log_time) * self.cached

    def learn(self, step, at, reward):
        self.cached.put(at, 1 / np.sqrt(super().learn(step, at, reward)))


class KLUCB(UCB1):
    def indices(self, log_time):
        """Three steps of Newton's method from an upper bound, as rljax takes."""
        p, radius = self.value.clip(1e-12, 1 - 1e-12), log_time / self.counts
        rest = 1 - p
        rise = np.minimum(
            radius + np.sqrt(radius * (radius + 2 * p)), np.sqrt(2 * radius * rest.clip(max=0.25))
        )
        z = np.where(rise < rest, -np.log((1 - rise / rest).clip(1e-300)), (radius - p * np.log(p)) / rest)
        for _ in range(3):
            q = 1 - rest * np.exp(-z)
            z -= (rest * z - p * np.log(q / p) - radius) * q / (q - p)
        return 1 - rest * np.exp(-z)


class Thompson(Policy):
    def choose(self, step):
        return self.rng.beta(1 + self.totals, 1 + self.counts - self.totals).argmax(1)

    def learn(self, step, at, reward):
        self.count(at, reward)


class GaussianThompson(Policy):
    def choose(self, step):
        return (self.value + self.cached * self.rng.standard_normal(self.shape)).argmax(1)

    def learn(self, step, at, reward):
        counts, totals = self.count(at, reward)
        self.value.put(at, totals / (counts + 1))
        self.cached.put(at, 1 / np.sqrt(counts + 1))


class Exp3(Policy):
    def choose(self, step):
        return self.explore(GAMMA, self.draw(self.cached))

    def learn(self, step, at, reward):
        self.count(at, reward)
        weight, floor = self.cached.take(at), GAMMA / self.study.arms
        self.cached.put(at, weight * np.exp(floor * reward / ((1 - GAMMA) * weight / self.whole + floor)))
        if step % 100 == 0:  # A weight grows by at most e in a step.
            self.cached /= self.whole[:, None]


class LinUCB(Policy):
    def __init__(self, study: Study, rng: np.random.Generator) -> None:
        super().__init__(study, rng)
        self.weights = np.zeros((*self.shape, study.features))
        self.inverse = np.tile(np.eye(study.features), (*self.shape, 1, 1))

    def choose(self, step, x):
        runs, features = x.shape
        self.value = (self.weights @ x[..., None])[..., 0]
        self.directions = (self.inverse.reshape(runs, -1, features) @ x[..., None]).reshape(
            runs, -1, features
        )
        self.variances = (self.directions @ x[..., None])[..., 0]
        return (self.value + np.sqrt(self.variances) * self.multiplier()).argmax(1)

    def multiplier(self):
        return 1

    def learn(self, step, at, reward):
        self.count(at, reward)
        features = self.study.features
        direction = self.directions.reshape(-1, features)[at]
        gain = direction / (1 + self.variances.take(at))[:, None]
        self.weights.reshape(-1, features)[at] += gain * (reward - self.value.take(at))[:, None]
        self.inverse.reshape(-1, features, features)[at] -= gain[:, :, None] * direction[:, None]


class LinearThompson(LinUCB):
    def multiplier(self):
        return self.rng.standard_normal(self.shape)


def simulate(name: str, study: Study) -> Job:
    table = study.table(name)

    def final_regret() -> float:
        rng = np.random.Generator(np.random.SFC64(0))
        policy, rows = globals()[name](study, rng), np.arange(study.runs) * study.arms
        sums, regret, means, best = np.zeros((study.steps, 5)), np.zeros(study.runs), table, table.max(1)
        for step in range(study.steps):
            if name in CONTEXTUAL:
                x = rng.standard_normal((study.runs, study.features)) / np.sqrt(study.features)
                means = x @ table.T
                best, at = means.max(1), rows + policy.choose(step, x)
                reward = (mean := means.take(at)) + rng.standard_normal(study.runs)
            else:
                at = rows + policy.choose(step)
                reward = (rng.random(study.runs) < (mean := means.take(at))).astype(float)
            policy.learn(step, at, reward)
            regret += best - mean
            sums[step] = (
                reward.sum(),
                reward @ reward,
                np.count_nonzero(best == mean),
                regret.sum(),
                regret @ regret,
            )
        return sums[-1, 3] / study.runs

    return study.job(final_regret)
