"""What a sweep's conveniences cost, and what an exploration bonus does."""

from typing import Any

from benchmarks.harness import Contender, Row, Table


def _conveniences(agent: str, env: str, seeds: int, steps: int, **options: Any) -> Row:
    ways = {"Full": "sweeps.ours:full", "Bare": "sweeps.ours:bare"}
    contenders = [Contender(name, function, (agent, env, seeds, steps)) for name, function in ways.items()]
    return Row(f"{agent}, {env}, {seeds} seeds of {steps:,} steps", contenders, target=1 / 1.05, **options)


_CONVENIENCES = [
    _conveniences("QLearning", "Taxi-v4", 1000, 50_000),
    _conveniences("PPO", "CartPole-v1", 16, 102_400),
    _conveniences("DQN", "CartPole-v1", 16, 200_000, long=True),
]
_BONUSES = Row(
    "PPO, SparseMountainCar, 16 seeds",
    [
        Contender(bonus or "No bonus", "sweeps.ours:with_bonus", (bonus,))
        for bonus in ("VIME", "RND", "CountBonus", None)
    ],
)
TABLES = [
    Table("Conveniences", None, _CONVENIENCES, "Bare"),
    Table("Bonuses", "Steps", [_BONUSES], "No bonus"),
]
