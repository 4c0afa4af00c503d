"""Time the tabular agents beside a Python loop and numba, and print the tables of docs/tabular.md.

    python benchmarks/tabular.py [--only TEXT] [--repeats N]

Run it on an idle machine. The first call builds numba an environment of its own.
"""

import itertools
import sys

import tyro
from harness import describe_setup, header, measure, peer_python, pinned, row

SEEDS, STEPS = 1000, 50_000
CONTENDERS = {
    "sweep": "`sweep`",
    "train": "`vmap(train)`",
    "numba": "numba",
    "arrays": "Loop, NumPy",
    "lists": "Loop, lists",
}
ONE_STEP = ("QLearning", "Sarsa", "ExpectedSarsa", "DoubleQLearning")


def fastest(repeats: int, *jobs: tuple[object, ...]) -> list[dict[str, float]]:
    """Take turns, so that a slow spell of the machine falls on every job."""

    def once(contender: object, *arguments: object) -> dict[str, float]:
        python = (
            peer_python("numba-gymnasium", "numba", *pinned("gymnasium"))
            if contender == "numba"
            else sys.executable
        )
        return measure(python, "tabular_contenders.py", str(contender), *map(str, arguments))

    rounds = [[once(*job) for job in jobs] for _ in range(repeats)]
    return [max(tries, key=lambda timing: timing["steps_per_second"]) for tries in zip(*rounds, strict=True)]


def main(only: str = "", repeats: int = 3) -> None:
    """Time the tabular agents.

    Args:
        only: Run only the rows whose agent or task holds this text, or "size".
        repeats: Keep the best of this many processes.
    """
    describe_setup("jax", "gymnasium")
    works = itertools.product(("QLearning", "Sarsa"), ("CliffWalking-v1", "Taxi-v4"))
    if chosen := [work for work in works if only.lower() in " ".join(work).lower()]:
        header("Million steps/s", *CONTENDERS.values(), "`sweep` × the loops", "Compile (s)", "Mean returns")
    for work in chosen:
        timings = fastest(repeats, *((contender, *work, SEEDS, STEPS) for contender in CONTENDERS))
        rates = [timing["steps_per_second"] / 1e6 for timing in timings]
        scores = [timing["score"] for timing in timings]
        row(
            ", ".join(work),
            *(f"{rate:.3g}" for rate in rates),
            " / ".join(f"{rates[0] / rate:.0f}" for rate in rates[-2:]),
            f"{timings[0]['compile_seconds']:.1f}",
            f"{min(scores):.0f} to {max(scores):.0f}",
        )
    if only.lower() in "size":
        sizes = list(itertools.product((1, 16), (50, 500_000)))
        header("ns a step", *(f"{seeds} × {states:,} states" for seeds, states in sizes))
        for agent in ONE_STEP:
            timings = fastest(1, *(("train", agent, states, seeds, 300_000) for seeds, states in sizes))
            row(agent, *(f"{1e9 / timing['steps_per_second']:,.0f}" for timing in timings))


if __name__ == "__main__":
    tyro.cli(main)
