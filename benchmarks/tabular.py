"""Time the tabular agents beside a Python loop and numba, and print the tables of docs/tabular.md.

    python benchmarks/tabular.py [--only TEXT] [--repeats N]

Run it on an idle machine. The first call builds numba an environment of its own.
"""

import itertools
import sys

import tyro
from harness import describe_setup, header, measure, peer_python, pinned, row

SEEDS, STEPS = 1000, 50_000
CONTENDERS = {"sweep": "`sweep`", "train": "`vmap(train)`", "numba": "numba", "python": "Python loop"}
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
    if works := [work for work in works if only.lower() in " ".join(work).lower()]:
        header("Work", "Interface", "Steps/s", "× the loop", "Compile (s)", "Mean return")
    for work in works:
        timings = fastest(repeats, *((contender, *work, SEEDS, STEPS) for contender in CONTENDERS))
        for title, label, timing in zip(
            [", ".join(work), "", "", ""], CONTENDERS.values(), timings, strict=True
        ):
            rate = timing["steps_per_second"]
            figures = f"{rate / 1e6:.3g}M", f"{rate / timings[-1]['steps_per_second']:.0f}"
            row(title, label, *figures, f"{max(timing['compile_seconds'], 0):.1f}", f"{timing['score']:.0f}")
    if only.lower() in "size":
        sizes = list(itertools.product((1, 16), (50, 500_000)))
        header("ns a step", *(f"{seeds} × {states:,} states" for seeds, states in sizes))
        for agent in ONE_STEP:
            timings = fastest(1, *(("train", agent, states, seeds, 300_000) for seeds, states in sizes))
            row(agent, *(f"{1e9 / timing['steps_per_second']:,.0f}" for timing in timings))


if __name__ == "__main__":
    tyro.cli(main)
