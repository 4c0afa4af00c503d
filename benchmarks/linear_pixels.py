"""Learn the pendulum from pixels with encoded, principal and random features; print docs/linear.md's table.

    python benchmarks/linear_pixels.py [--seeds N] [--picture FILE]
    python benchmarks/linear_pixels.py --tune

Every method sees the same logs of random actions and the same raw features, and has the same number of
weights to solve for. Each has its own ridge, chosen by `--tune` on other seeds than those reported.
"""

from pathlib import Path

import numpy as np
import tyro
from printing import describe_setup, header, row
from scipy import stats

import rljax
from rljax import linear
from rljax.plot.curves import curve, panels

ENV = rljax.envs.PixelPendulum()
RAW = linear.Motion()
ACTIONS, EPISODES, ITERATIONS = 3, 10, 10
WIDTHS, SIZES = (30, 90), (1000, 2000, 4000, 8000)
TUNING_SEEDS, TUNING_SIZE, TRIED = range(1000, 1004), 4000, (0.001, 0.01, 0.1, 1.0, 10.0)
RIDGES = {
    ("Encoder", 30): 1.0, ("Encoder", 90): 1.0,
    ("PCA", 30): 0.1, ("PCA", 90): 0.1,
    ("Random", 30): 0.001, ("Random", 90): 0.001,
    ("All raw features", None): 1.0,
}  # fmt: skip


def directions(method: str, log: rljax.Transition, count: int, seed: int) -> np.ndarray:
    """Choose orthonormal directions among the raw features of a state. Each action gets a copy."""
    raw = np.asarray(RAW.matrix(log.obs[:, 0]), float)
    if method == "PCA":  # Not centred: the first component then serves as the constant.
        return np.linalg.eigh(raw.T @ raw)[1][:, -count:]
    lit = raw.any(0)[:, None]  # No part of a random direction is wasted on pixels that are always dark.
    return np.linalg.qr(lit * np.random.default_rng(seed).normal(size=(raw.shape[1], count)))[0]


def balanced_steps(method: str, width: int | None, ridge: float, size: int, seed: int) -> float:
    log = rljax.collect(seed, "random", ENV, steps=size)
    settings = {"gamma": 0.95, "ridge": ridge, "max_iterations": ITERATIONS}
    if method in ("PCA", "Random"):
        basis = linear.Projected(RAW, directions(method, log, width // ACTIONS, seed))
        result = linear.lspi(log, basis=basis, **settings)
    else:
        result = linear.lspi(log, basis=RAW, width=width, **settings)
    return float(rljax.evaluate(2**20 + seed, result, ENV, episodes=EPISODES).lengths.mean())


def choose_ridges() -> None:
    header("Method", "Width", *(f"ridge {ridge:g}" for ridge in TRIED))
    for method, width in RIDGES:
        steps = [[balanced_steps(method, width, r, TUNING_SIZE, s) for s in TUNING_SEEDS] for r in TRIED]
        row(method, width or "", *(f"{mean:.0f}" for mean in np.mean(steps, 1)))


def main(seeds: int = 16, picture: Path | None = None, tune: bool = False) -> None:
    """Compare the features.

    Args:
        seeds: How many logs of each size, from seed 0.
        picture: Where to draw the table.
        tune: Print instead how each method fares with each ridge, on the tuning seeds.
    """
    describe_setup("jax")
    if tune:
        return choose_ridges()
    axes = dict(zip(WIDTHS, panels(len(WIDTHS)), strict=True))
    header("Features", "Width", "Ridge", *(f"{size:,} samples" for size in SIZES))
    for (method, width), ridge in RIDGES.items():
        steps = np.array([[balanced_steps(method, width, ridge, n, s) for n in SIZES] for s in range(seeds)])
        mean, half = steps.mean(0), stats.sem(steps) * stats.t.ppf(0.975, seeds - 1)
        cells = (f"{m:.0f} ± {h:.0f}" for m, h in zip(mean, half, strict=True))
        row(method, width or ACTIONS * len(RAW(np.zeros(ENV.observation_space.shape))), ridge, *cells)
        for shown in WIDTHS if width is None else [width]:
            labels = {"label": method, "xlabel": "samples", "ylabel": "steps balanced"}
            figure = curve(
                SIZES, mean, mean - half, mean + half, **labels, title=f"Width {shown}", ax=axes[shown]
            )
    if picture:
        figure.savefig(picture, dpi=80)
    return None


if __name__ == "__main__":
    tyro.cli(main)
