"""The bandit studies that are timed, and the clock that times them. Every contender reads this file."""

import json
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

POLICIES = (
    "EpsilonGreedy", "Softmax", "GradientBandit", "UCB1", "KLUCB",
    "Thompson", "GaussianThompson", "Exp3", "LinUCB", "LinearThompson",
)  # fmt: skip
CONTEXTUAL = POLICIES[-2:]

# The peers' settings, which are rljax's defaults.
EPSILON, TEMPERATURE, LEARNING_RATE, GAMMA = 0.1, 0.2, 0.1, 0.1


@dataclass(frozen=True)
class Study:
    arms: int
    runs: int
    steps: int
    features: int = 5
    """Of the contextual policies' problem."""

    def table(self, policy: str) -> np.ndarray:
        """Return Bernoulli means [runs, arms], or a linear problem's weights [arms, features]."""
        rng = np.random.default_rng(0)
        if policy in CONTEXTUAL:
            return rng.normal(size=(self.arms, self.features))
        return rng.uniform(size=(self.runs, self.arms))

    def __str__(self) -> str:
        return f"{self.arms:,} arms, {self.runs:,} run{'s' * (self.runs > 1)}, {self.steps:,} steps"


STUDIES = {
    "standard": Study(10, 2000, 1000),
    "many-runs": Study(2, 100_000, 100, features=3),
    "medium": Study(47, 300, 700, features=8),
    "many-arms": Study(1000, 16, 2000, features=3),
    "one-run": Study(10, 1, 30_000),
    "few-runs": Study(5, 60, 5000, features=12),
    "wide": Study(130, 1000, 400, features=6),
}
OWN_LOOP = Study(10, 1, 1000)

Job = Callable[[], float]
"""Does a study, and returns the mean final regret."""


def report(prepare: Callable[[str, Study], Job | None], *, compiles: bool) -> None:
    """Time each policy on the study given on the command line, and print the figures as JSON."""
    study, figures = Study(**json.loads(sys.argv[1])), {}
    for policy in sys.argv[2:]:
        if (job := prepare(policy, study)) is None:
            continue
        seconds: list[float] = []
        while len(seconds) < 6 and sum(seconds[compiles:]) < 0.2:  # A quick job is done several times.
            began = time.perf_counter()
            regret = job()
            seconds.append(time.perf_counter() - began)
        rate, extra = study.runs * study.steps / min(seconds), seconds[0] - min(seconds)
        figures[policy] = {"pulls_per_second": rate, "compile_seconds": extra, "regret": regret}
    print(json.dumps(figures))
