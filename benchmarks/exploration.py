"""Exploration bonuses on sparse tasks, on equal budgets and equal tuning.

Usage: python benchmarks/exploration.py [scores] [weights] [--picture FILE]
"""

import argparse
from typing import Any

import numpy as np
from printing import describe_setup, header, row

import rljax
from rljax.agents import DQN, PPO, RND, VIME, CountBonus, WithBonus
from rljax.experiment.labels import label
from rljax.plot.curves import panels
from rljax.schedules import Linear

STEPS, TUNING_SEEDS, SEEDS = 200_000, range(1000, 1006), 16
BASE = PPO(normalise_obs=True)
TASKS = {
    "SparseMountainCar": CountBonus(bins=16),
    "SparseSwingUp": CountBonus(bins=6, low=[-3, -4, -1, -1, -8], high=[3, 4, 1, 1, 8]),
    "LongChain": CountBonus(),
}


def methods(counts: CountBonus) -> dict[str, tuple[Any, dict[str, Any]]]:
    """Each method is tuned over six settings: two learning rates, and three amounts of exploration."""
    rates, weights = {"learning_rate": [1e-3, 3e-3]}, {"weight": [1e-5, 1e-4, 1e-3]}
    epsilons = {
        "to 0.05 by 50k": Linear(1, 0.05, 50_000),
        "to 0.05 by 200k": Linear(1, 0.05, STEPS),
        "0.3": Linear(0.3, 0.3, 1),
    }
    return {
        "PPO": (BASE, rates | {"entropy_weight": [0, 0.01, 0.1]}),
        "ε-greedy DQN": (DQN(normalise_obs=True), rates | {"epsilon": epsilons}),
        "PPO + counts": (WithBonus(BASE, counts), rates | weights),
        "PPO + RND": (WithBonus(BASE, RND()), rates | weights),
        "PPO + VIME": (WithBonus(BASE, VIME()), rates | weights),
    }


def scores(picture: str | None) -> None:
    header("Task", "Method", "Tuned to", f"Seeds of {SEEDS} that succeed", "Final return (95% interval)")
    for ax, (task, counts) in zip(panels(len(TASKS)), TASKS.items(), strict=True):
        for name, (agent, grid) in methods(counts).items():
            tuning = rljax.sweep(agent, task, grid=grid, seeds=TUNING_SEEDS, steps=STEPS, progress=False)
            best = tuning.best()
            tuned = tuning.policy(TUNING_SEEDS[0], best).agent
            results = rljax.sweep(tuned, task, seeds=SEEDS, steps=STEPS, reports=20, progress=False)
            # Success is a reward from the goal in most greedy episodes.
            played = [rljax.evaluate(1, results.policy(seed), task).returns for seed in results.seeds]
            succeed, summary = sum(np.mean(returns >= 1) > 0.5 for returns in played), results.summary()
            interval = f"{summary.mean[0]:.2f} ({summary.low[0]:.2f} to {summary.high[0]:.2f})"
            row(
                task,
                name,
                label(best),
                succeed,
                interval + f", {summary.failed[0]} failed" * summary.failed[0],
            )
            figure = results.plot(label=name, title=task, ax=ax)
    if picture:
        figure.savefig(picture, dpi=80)


def weights() -> None:
    grid = {"weight": [0, 1e-6, 1e-5, 1e-4, 1e-3, 1e-2, 0.1]}
    agent, env = WithBonus(BASE, VIME()), "SparseMountainCar"
    results = rljax.sweep(agent, env, grid=grid, seeds=8, steps=STEPS, progress=False)
    header("Weight", *(f"{weight:g}" for weight in grid["weight"]))
    row("Seeds of 8 that succeed", *(results.scores > 0.5).sum(1))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["scores", "weights"])
    parser.add_argument("--picture", help="where to save the learning curves")
    arguments = parser.parse_args()
    describe_setup("jax")
    for part in arguments.parts:
        {"scores": lambda: scores(arguments.picture), "weights": weights}[part]()


if __name__ == "__main__":
    main()
