"""Time the linear solvers beside NumPy, score the agents, and print the tables of docs/linear.md.

    python benchmarks/linear.py [--only lspi|lstd|tiles|car]

Run it on an idle machine. linear_pixels.py compares ways to make features from pixels.
"""

import sys
from functools import partial

import numpy as np
import tyro
from harness import describe_setup, header, measure, row

LOGS, SAMPLES = 100, 8600  # About 1000 episodes of random actions in each.
CONTENDERS = {"numpy": "NumPy", "vmap": "`jit(vmap(lspi))`", "spread": "`spread(lspi)`"}


def contend(*arguments: object) -> dict[str, float]:
    return measure(sys.executable, "linear_contenders.py", *map(str, arguments))


def lspi() -> None:
    header("LSPI", "Precision", "Seconds", "× NumPy", "Compile (s)", "Iterations", "Error", "Steps balanced")
    for dtype in ("float32", "float64"):
        timings = {name: contend("lspi", name, dtype, LOGS, SAMPLES) for name in CONTENDERS}
        for name, found in timings.items():
            row(
                CONTENDERS[name],
                dtype,
                f"{found['seconds']:.3f}",
                f"{timings['numpy']['seconds'] / found['seconds']:.1f}",
                "" if name == "numpy" else f"{found['compile_seconds']:.1f}",
                f"{found['iterations']:.1f}",
                f"{found['error']:.0e}",
                f"{found['steps']:.0f}",
            )


def lstd() -> None:
    header("LSTD, 500 features", "Seconds", "Peak memory (GB)", "Value at the start", "Mean return")
    found = contend("lstd", 10_000_000, 500)
    memory, values = found["peak_bytes"] / 1e9, (f"{found[name]:.4f}" for name in ("value", "return"))
    row("10 million transitions", f"{found['seconds']:.0f}", f"{memory:.2f}", *values)


def tiles(steps: int = 100_000) -> None:
    header("Weights", "Sarsa, µs a step", "Sarsa(λ)")
    for side in (8, 64, 1024):
        plain, traced = map(partial(contend, "tiles", side, steps), ("null", 0.9))
        row(f"{plain['weights']:,}", *(f"{1e6 * found['seconds'] / steps:.1f}" for found in (plain, traced)))


def car() -> None:
    import rljax

    agent = rljax.agents.LinearSarsa(
        features=rljax.linear.Tiles(), lam=0.9, trace="replacing", gamma=1, epsilon=0
    )
    scores = rljax.sweep(agent, "MountainCar-v0", seeds=16, steps=100_000, progress=False).scores
    header("MountainCar-v0, 16 seeds", "Median", "Worst", "Best")
    row("Sarsa(λ)", *(f"{score:.1f}" for score in np.percentile(scores, [50, 0, 100])))


def main(only: str = "") -> None:
    """Time and score the linear methods.

    Args:
        only: Run only the tables whose name holds this text: lspi, lstd, tiles or car.
    """
    describe_setup("jax", "numpy")
    for table in (lspi, lstd, tiles, car):
        if only.lower() in table.__name__:
            table()


if __name__ == "__main__":
    tyro.cli(main)
