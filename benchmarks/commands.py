"""The `rljax` command, from start to exit. Its first call compiles, and later ones read the cache."""

import os
import subprocess
import sys
from pathlib import Path
from typing import Any

from benchmarks.harness import Contender, Job, Row, Table


def command(words: str) -> Job:
    variables = {name: value for name, value in os.environ.items() if "COMPILATION_CACHE" not in name}
    variables["XDG_CACHE_HOME"] = str(Path.cwd())
    return Job(
        lambda: subprocess.run([sys.executable, "-m", "rljax", *words.split()], env=variables, check=True)
    )


def _row(words: str, **options: Any) -> Row:
    return Row(
        f"`rljax {words}`", [Contender("Repeated", "commands:command", (words,))], repeats=1, **options
    )


_ROWS = [
    _row("--help", short=True),
    _row("solve FrozenLake8x8-v1", short=True),
    _row("bandit ucb1 epsilongreedy"),
    _row("train ppo --env CartPole-v1 --steps 50000"),
    _row("train dqn --env CartPole-v1 --seeds 32", long=True),
]
TABLES = [Table("Commands", None, _ROWS)]
