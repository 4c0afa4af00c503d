"""Each kind of work at its usual size and at ten times that. A ratio of 1 is growth in proportion."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from benchmarks.bandits import STANDARD
from benchmarks.deep import DQN, PPO
from benchmarks.harness import Contender, Row, Table


def _row(name: str, function: str, usual: int, arguments: Callable[[int], Any], **options: Any) -> Row:
    sizes = {"Ten times": 10 * usual, "Usual": usual}
    contenders = [Contender(column, function, arguments(size)) for column, size in sizes.items()]
    return Row(f"{name}, from {usual:,}", contenders, repeats=1, **options)


def _dqn(name: str, setting: str, usual: int, prioritised: bool = False) -> Row:
    work = replace(DQN, seeds=1, steps=100_000, prioritised=prioritised)
    return _row(name, "deep.ours:train", usual, lambda n: (replace(work, **{setting: n}),), long=prioritised)


def _planning(usual: int, **options: Any) -> Row:
    return _row(
        "Building and solving: states", "planning.ours:build_and_solve", usual, lambda n: (n,), **options
    )


def _lstd(size: int, usual: int, **options: Any) -> Row:
    name = f"LSTD on {size} features: transitions"
    return _row(name, "linear.ours:plain", usual, lambda n: ("lstd", n, size), **options)


_ROWS = [
    _row("PPO: seeds", "deep.ours:sweep", 103, lambda n: (replace(PPO, seeds=n, steps=1024),)),
    _row("PPO: seeds", "deep.ours:sweep", 410, lambda n: (replace(PPO, seeds=n, steps=10_240),), long=True),
    _dqn("DQN: steps", "steps", 30_000),
    _dqn("DQN: buffer", "buffer_size", 10**6),
    _dqn("Prioritised DQN: buffer", "buffer_size", 10**6, prioritised=True),
    _row("16 seeds of Q-learning: states", "tabular.ours:on_a_table_of", 50_000, lambda n: (n,)),
    _row("Linear Sarsa(λ): tiles a side", "tabular.ours:on_tiles", 8, lambda n: (n,)),
    _planning(50_000, short=True),
    _planning(500_000, long=True),
    _row("UCB1: runs", "bandits.ours:simulate", 2000, lambda n: ("UCB1", replace(STANDARD, runs=n))),
    _lstd(101, 100_000),
    _lstd(500, 10**6, long=True),
]
TABLES = [Table("Growth", "Steps, states, pulls or transitions", _ROWS, "Usual")]
