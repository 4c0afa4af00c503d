"""The agents that learn one step at a time, tabular and linear.

Beside a peer, all take ε = 0.1 with random ties, a step size of 0.5 and γ = 0.99, and keep episodes' returns.
"""

from collections.abc import Callable
from typing import Any

from benchmarks.harness import NUMBA, Contender, Job, Row, Table

EPSILON, ALPHA, GAMMA = 0.1, 0.5, 0.99
TEXTBOOK = {"epsilon": EPSILON, "learning_rate": ALPHA, "gamma": GAMMA}
SEEDS, STEPS = 1000, 50_000


def job(train: Callable[[], float], steps: int) -> Job:
    """`train` gives the mean return of the episodes that it finished."""
    return Job(train, steps, lambda mean: {"Mean return": mean})


def _beside_peers(agent: str, env: str, *, every_way: bool = False, **options: Any) -> Row:
    contenders = [
        Contender("`sweep`", "tabular.ours:sweep", (agent, TEXTBOOK, env, SEEDS, STEPS)),
        Contender("numba", "tabular.with_numba:train", (agent, env, SEEDS, STEPS), NUMBA),
        Contender("Loop on lists", "tabular.with_loops:lists", (agent, env, STEPS)),
    ]
    if every_way:
        contenders += [
            Contender("Loop on NumPy", "tabular.with_loops:arrays", (agent, env, STEPS)),
            Contender("`vmap(train)`", "tabular.ours:train", (agent, TEXTBOOK, env, SEEDS, STEPS // 4)),
        ]
    return Row(f"{agent}, {env}", contenders, target=200, **options)


def _few_seeds(agent: str, env: str, seeds: int, **options: Any) -> Row:
    """One seed is a plain `train`, and more are a `sweep`."""
    ours = "tabular.ours:train" if seeds == 1 else "tabular.ours:sweep"
    contenders = [
        Contender("rljax", ours, (agent, TEXTBOOK, env, seeds, STEPS)),
        Contender("numba", "tabular.with_numba:train", (agent, env, seeds, STEPS), NUMBA),
        Contender("Loop on lists", "tabular.with_loops:lists", (agent, env, STEPS)),
    ]
    return Row(f"{agent}, {env}, {_counted(seeds)}", contenders, **options)


def _counted(seeds: int) -> str:
    return "1 seed" if seeds == 1 else f"{seeds} seeds"


def _alone(agent: str, env: str, seeds: int, steps: int, short: bool = False, **settings: Any) -> Row:
    name = agent + "".join(f", `{name}={value}`" for name, value in settings.items())
    contender = Contender("`sweep`", "tabular.ours:sweep", (agent, settings, env, seeds, steps))
    return Row(f"{name}, {env}, {_counted(seeds)}", [contender], short=short)


_MANY = [
    _beside_peers("QLearning", "CliffWalking-v1", every_way=True),
    _beside_peers("QLearning", "Taxi-v4"),
    _beside_peers("Sarsa", "CliffWalking-v1"),
    _beside_peers("Sarsa", "Taxi-v4"),
]
_FEW = [
    _few_seeds("QLearning", "CliffWalking-v1", 1, short=True),
    _few_seeds("Sarsa", "Taxi-v4", 1),
    _few_seeds("QLearning", "Taxi-v4", 10),
]
_OTHERS = [
    _alone("ExpectedSarsa", "FrozenLake8x8-v1", 333, 6000, n_step=4),
    _alone("DoubleQLearning", "FrozenLake8x8-v1", 333, 10_000),
    _alone("TDPrediction", "FrozenLake8x8-v1", 333, 4000, lam=0.9),
    _alone("MonteCarloControl", "FrozenLake-v1", 333, 4000),
    _alone("MonteCarloPrediction", "FrozenLake-v1", 333, 4000),
    _alone("DynaQ", "Taxi-v4", 77, 4000),
    _alone("CertaintyEquivalent", "FrozenLake8x8-v1", 77, 4000),
    _alone("LinearSarsa", "MountainCar-v0", 77, 5000, short=True, lam=0.9),
    _alone("LinearSarsa", "MountainCar-v0", 1, 100_000, lam=0.9),
    _alone("LinearQLearning", "MountainCar-v0", 77, 10_000),
    _alone("LinearTD", "MountainCar-v0", 77, 10_000),
    _alone("TDC", "MountainCar-v0", 77, 10_000),
]
TABLES = [
    Table("1000 tabular seeds", "Steps", _MANY, "Loop on lists"),
    Table("A few tabular seeds", "Steps", _FEW, "Loop on lists", target=1),
    Table("Other tabular and linear agents", "Steps", _OTHERS),
]
