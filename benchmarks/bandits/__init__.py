"""The bandit policies beside numba, NumPy and MABWiser."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from benchmarks.harness import NUMBA, Contender, Job, Row, Table

POLICIES = (
    "EpsilonGreedy", "Softmax", "GradientBandit", "UCB1", "KLUCB",
    "Thompson", "GaussianThompson", "Exp3", "LinUCB", "LinearThompson",
)  # fmt: skip
CONTEXTUAL = POLICIES[-2:]

# The peers' settings, which are rljax's defaults.
EPSILON, TEMPERATURE, LEARNING_RATE, GAMMA = 0.1, 0.2, 0.1, 0.1

Learner = tuple[Callable[[int, Any], int], Callable[[int, float, Any], Any]]
"""`choose(step, context)` and `learn(arm, reward, context)`."""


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

    def job(self, final_regret: Callable[[], float]) -> Job:
        return Job(final_regret, self.runs * self.steps, lambda regret: {"Regret": regret})

    def in_a_loop(self, policy: str, make: Callable[[], Learner]) -> Job:
        """Play one run in Python, with two calls a step."""
        table, contextual = self.table(policy), policy in CONTEXTUAL

        def final_regret() -> float:
            (choose, learn), rng, regret = make(), np.random.default_rng(0), 0.0
            for step in range(self.steps):
                context = rng.normal(size=self.features) / self.features**0.5 if contextual else None
                means = table @ context if contextual else table[0]
                arm = choose(step, context)
                learn(arm, rng.normal(means[arm]) if contextual else int(rng.random() < means[arm]), context)
                regret += means.max() - means[arm]
            return regret

        return self.job(final_regret)

    def __str__(self) -> str:
        return f"{self.arms:,} arms, {self.runs:,} run{'s' * (self.runs > 1)}, {self.steps:,} steps"


def _row(name: str, policy: str, study: Study, *ways: str, **options: Any) -> Row:
    contenders = {
        "simulate": Contender("`simulate`", "bandits.ours:simulate", (policy, study)),
        "jit": Contender("Under `jit`", "bandits.ours:under_jit", (policy, study)),
        "numba": Contender("numba", "bandits.with_numba:simulate", (policy, study), NUMBA),
        "numpy": Contender("NumPy", "bandits.with_numpy:simulate", (policy, study)),
        "loop": Contender("rljax", "bandits.ours:in_a_loop", (policy, study)),
        "mabwiser": Contender("MABWiser", "bandits.with_mabwiser:in_a_loop", (policy, study), NUMBA),
    }
    return Row(name, [contenders[way] for way in ways], **options)


STANDARD = Study(10, 2000, 1000)
_SIZES = {  # Only --long runs every policy at every size.
    Study(2, 100_000, 100, features=3): ("UCB1", "GaussianThompson"),
    Study(47, 300, 700, features=8): ("EpsilonGreedy", "LinUCB"),
    Study(1000, 16, 2000, features=3): ("Softmax", "KLUCB", "Exp3"),
    Study(10, 1, 30_000): ("EpsilonGreedy", "UCB1", "Thompson"),
    Study(5, 60, 5000, features=12): ("GaussianThompson", "LinearThompson"),
    Study(130, 1000, 400, features=6): ("GradientBandit", "Exp3"),
}

_STANDARD = [
    _row("UCB1", "UCB1", STANDARD, "simulate", "jit", "numba", "numpy", target=3, short=True),
    *(_row(name, name, STANDARD, "simulate", "numba") for name in POLICIES if name != "UCB1"),
    _row("Greedy", "Greedy", STANDARD, "simulate"),
]
_BESIDE_NUMPY = [
    _row(name, name, STANDARD, "simulate", "numpy", target=2 if beta else None, long=not beta)
    for name in POLICIES
    for beta in [name == "Thompson"]
]
_OTHER_SIZES = [
    _row(f"{name}, {study}", name, study, "simulate", "numba", long=name not in usual)
    for study, usual in _SIZES.items()
    for name in POLICIES
]
_OWN_LOOP = [
    _row(name, name, Study(10, 1, 1000), "loop", "mabwiser", long=name not in ("UCB1", "Thompson", "LinUCB"))
    for name in ("EpsilonGreedy", "Softmax", "UCB1", "Thompson", *CONTEXTUAL)
]
TABLES = [
    Table("Bandits", "Pulls", _STANDARD, "numba", target=1),
    Table("Bandits beside NumPy", "Pulls", _BESIDE_NUMPY, "NumPy", target=1),
    Table("Bandits at other sizes", "Pulls", _OTHER_SIZES, "numba", target=1),
    Table("Bandits in a Python loop", "Pulls", _OWN_LOOP, "MABWiser", target=1),
]
