"""How often the 95% intervals really cover the truth, by simulation. Usage: python benchmarks/intervals.py"""

import numpy as np
from printing import header, row
from scipy import stats

from rljax.experiment.statistics import estimate, probability_of_improvement, value_of

TRIALS, RESAMPLES, POPULATION = 1000, 1999, 2_000_000
SCORES = {
    "normal": lambda random, n: random.normal(size=n),
    "skewed (log-normal)": lambda random, n: random.lognormal(size=n),
    "a quarter fail": lambda random, n: random.normal(size=n) - 10 * (random.random(n) < 0.25),
}


def coverage(draw, seeds: int, random: np.random.Generator) -> dict[str, float]:
    population = draw(random, POPULATION)
    truth = {name: value_of(name, population) for name in ("mean", "median", "iqm")}
    chance = np.mean(draw(random, POPULATION) + 1 > population)
    hits: dict[str, list[bool]] = {}
    for _ in range(TRIALS):
        x = draw(random, seeds)
        plain = stats.bootstrap([x], np.mean, n_resamples=RESAMPLES, method="percentile", rng=random)
        tasks = [draw(random, seeds) for _ in range(3)]
        resampled = {"interval": "bootstrap", "resamples": RESAMPLES}
        intervals = {
            "Mean, t": (truth["mean"], estimate(x)),
            "Mean, plain bootstrap": (truth["mean"], plain.confidence_interval),
            "Mean": (truth["mean"], estimate(x, **resampled)),
            "Median": (truth["median"], estimate(x, statistic="median", **resampled)),
            "IQM": (truth["iqm"], estimate(x, statistic="iqm", **resampled)),
            "IQM over 3 environments": (truth["iqm"], estimate(*tasks, statistic="iqm", **resampled)),
            "Probability": (chance, probability_of_improvement([x + 1], tasks[:1])),
        }
        for name, (true, (*_, low, high)) in intervals.items():
            hits.setdefault(name, []).append(low <= true <= high)
    return {name: float(np.mean(covered)) for name, covered in hits.items()}


def main() -> None:
    random = np.random.default_rng(0)
    for i, (name, seeds) in enumerate((name, seeds) for name in SCORES for seeds in (5, 10, 50)):
        shares = coverage(SCORES[name], seeds, random)
        if not i:
            header("Scores", "Seeds", *shares)
        row(name, seeds, *(f"{share:.0%}" for share in shares.values()))


if __name__ == "__main__":
    main()
