"""Train the deep agents, print the tables of scores in docs/scores.md, and draw their curves.

    python benchmarks/scores.py [--only TEXT] [--keep FOLDER] [--pictures FOLDER]

Defaults and presets were tuned on seeds from 1000 up; these are seeds from 0.
"""

import hashlib
import math
import re
import sys
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import tyro
from matplotlib import pyplot
from matplotlib.colors import TABLEAU_COLORS
from printing import describe_setup, header, row

import rljax
from rljax.agents import A2C, DQN, IQN, PPO, PQN, REINFORCE, SAC, TD3
from rljax.agents.presets import PRESETS
from rljax.experiment.statistics import mean_interval

REPORTS = 25
EPISODES = 128
AGENTS = DQN, IQN, PQN, A2C, PPO, REINFORCE, SAC, TD3
COLOURS = dict(zip(AGENTS, TABLEAU_COLORS, strict=False))


class Job(NamedTuple):
    agent: Any
    env: str
    steps: int
    seeds: int = 8

    @property
    def name(self) -> str:
        return type(self.agent).__name__


def tuned(preset: str, kinds: list[type], envs: list[str], seeds: int = 8) -> list[Job]:
    return [
        Job(rljax.agents.preset(kind, preset), env, PRESETS[kind][preset].steps, seeds)
        for env in envs
        for kind in kinds
    ]


GAMES = [f"{game}-MinAtar" for game in ("Asterix", "Freeway", "Seaquest", "SpaceInvaders")]
SUITES = {
    "defaults": [
        *(Job(kind(), "CartPole-v1", 200_000) for kind in (DQN, IQN, PPO)),
        *(Job(kind(), "CartPole-v1", 300_000) for kind in (PQN, A2C)),
        Job(REINFORCE(), "CartPole-v1", 1_000_000),
        *(Job(kind(), "Acrobot-v1", 500_000) for kind in (DQN, PPO)),
        Job(PPO(), "Pendulum-v1", 1_000_000),
        *(Job(kind(), "Pendulum-v1", 50_000) for kind in (SAC, TD3)),
    ],
    "classic": [
        *tuned("classic", [DQN, IQN, PQN, A2C, PPO, REINFORCE], ["CartPole-v1", "Acrobot-v1"]),
        *tuned("classic", [PPO, SAC, TD3], ["Pendulum-v1"]),
    ],
    "minatar": [
        *tuned("minatar", [DQN, IQN, PQN, PPO], ["Breakout-MinAtar"], seeds=3),
        *tuned("minatar", [DQN, PQN], GAMES, seeds=3),
    ],
    "early": [job._replace(steps=1_000_000) for job in tuned("minatar", [PPO], GAMES, seeds=3)],
}


def train(job: Job, keep: Path | None) -> dict[str, np.ndarray]:
    """Return a job's scores and curves. MinAtar's seeds are long, so each is trained and kept on its own."""
    groups = [[seed] for seed in range(job.seeds)] if "MinAtar" in job.env else [list(range(job.seeds))]
    parts = [train_seeds(job, seeds, keep) for seeds in groups]
    return parts[0] | {name: np.concatenate([part[name] for part in parts]) for name in ("scores", "curves")}


def train_seeds(job: Job, seeds: list[int], keep: Path | None) -> dict[str, np.ndarray]:
    settings = hashlib.sha256(re.sub(r" at 0x\w+", "", repr(job)).encode()).hexdigest()[:8]
    file = keep and keep / f"{job.name}-{job.env}-{settings}-{seeds[0]}.npz"
    if file and file.exists():
        return dict(np.load(file))
    results = rljax.sweep(
        job.agent,
        job.env,
        seeds=seeds,
        steps=job.steps,
        reports=REPORTS,
        eval_episodes=EPISODES,
        progress=False,
    )
    found = {
        "scores": results.scores[0],
        "curves": results.metrics["episode_return"][0],
        "steps": results.report_steps,
    }
    if file:
        file.parent.mkdir(parents=True, exist_ok=True)
        np.savez(file, **found)
    return found


def report(job: Job, scores: np.ndarray) -> None:
    band, digits = mean_interval(scores), int(abs(scores).max() < 70)
    figures = np.median(scores), band.mean, band.low, band.high, scores.min()
    median, mean, low, high, worst = (f"{figure:.{digits}f}" for figure in figures)
    row(job.env, job.name, f"{job.steps:,}", job.seeds, median, f"{mean} ({low} to {high})", worst)


def draw(results: list[tuple[Job, dict[str, np.ndarray]]], path: Path) -> None:
    """Draw each agent's mean return during training, within its interval, or its range for few seeds."""
    envs = list(dict.fromkeys(job.env for job, _ in results))
    rows = math.ceil(len(envs) / 3)
    figure, grid = pyplot.subplots(rows, 3, figsize=(12, 3.3 * rows), layout="constrained")
    axes = dict(zip(envs, grid.ravel(), strict=False))
    for job, found in results:
        band, ax = mean_interval(found["curves"], axis=0), axes[job.env]
        low, high = (
            (band.low, band.high) if job.seeds > 3 else (found["curves"].min(0), found["curves"].max(0))
        )
        ax.set_prop_cycle(color=[COLOURS[type(job.agent)]])
        rljax.plot.curve(
            found["steps"],
            band.mean,
            low,
            high,
            label=job.name,
            ylabel="episode return",
            title=job.env,
            ax=ax,
        )
    for ax in grid.ravel()[len(envs) :]:
        ax.remove()
    figure.savefig(path, dpi=80)


def main(only: str = "", keep: Path | None = None, pictures: Path = Path()) -> None:
    """Score the deep agents.

    Args:
        only: Run only the jobs whose "SUITE AGENT ENV" matches this regular expression.
        keep: Keep each finished job's results in this folder, and reuse those of the same settings.
        pictures: Where to save scores-SUITE.png.
    """
    chosen = {
        suite: [job for job in jobs if re.search(only, f"{suite} {job.name} {job.env}", re.IGNORECASE)]
        for suite, jobs in SUITES.items()
    }
    if not any(chosen.values()):
        sys.exit(f"No job matches {only!r}. The suites are: {', '.join(SUITES)}.")
    describe_setup("jax", "flax", "optax", "gymnax")
    for suite, jobs in chosen.items():
        if not jobs:
            continue
        print(f"\n{suite}")
        header("Environment", "Agent", "Budget", "Seeds", "Median", "Mean (95% interval)", "Worst seed")
        results = []
        for job in jobs:
            results.append((job, train(job, keep)))
            report(job, results[-1][1]["scores"])
        draw(results, pictures / f"scores-{suite}.png")


if __name__ == "__main__":
    tyro.cli(main)
