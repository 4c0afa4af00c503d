"""`rljax evaluate`."""

import dataclasses
from pathlib import Path
from typing import Any

import numpy as np

from rljax import envs, host, loop
from rljax.cli import flags, pictures
from rljax.experiment import Results, animate, animation, export, load
from rljax.experiment.grids import changed_env
from rljax.experiment.statistics import mean_interval


@dataclasses.dataclass(frozen=True)
class Evaluation:
    """How to play."""

    episodes: int = 100
    """Episodes for each policy."""
    key: int = 0
    """The seed that draws the episodes."""
    explore: bool = False
    """Whether to act as in training, rather than greedily."""
    env: str | None = None
    """An environment id; by default the one that was trained on. A bare policy needs one."""
    env_params: flags.Assignments = dataclasses.field(default_factory=dict)
    """Parameters of the environment to change, such as gravity=5."""
    select: flags.Assignments = dataclasses.field(default_factory=dict)
    """Of a sweep, play only the settings with these values."""
    seed: int | None = None
    """Of a sweep, play only this seed of the best setting."""
    animate: Path | None = None
    """Save one episode as a .gif, .webp or .png; of a sweep, from its best setting and any --seed."""
    export: Path | None = None
    """Save that policy as a serialised jax.export function."""


def run(words: list[str]) -> int:
    folders, options = flags.split_leading(words)
    about = "Play the policies of a saved sweep, run or policy on new episodes."
    job = flags.parse({"job": Evaluation}, options, "rljax evaluate DIR", about)["job"]
    if len(folders) != 1:
        raise ValueError("Name one folder, as in 'rljax evaluate runs/dqn'.")
    if job.animate:
        pictures.check_writable(job.animate, "--animate", animation.FORMATS)
    if job.export:
        pictures.check_writable(job.export, "--export")

    saved, all_seeds = load(folders[0]), None
    if isinstance(saved, Results):
        results = saved.select(job.select)
        trial = results.trials[results.settings.index(results.best())]
        seed = trial.seeds[np.isfinite(trial.scores).argmax()] if job.seed is None else job.seed
        policy, env = trial.policy(seed), trial.recipes["env"].value
        all_seeds = results if job.seed is None else None
    elif job.select or job.seed is not None:
        raise ValueError(f"--select and --seed choose within a sweep, but {folders[0]} holds none.")
    else:
        policy, env = getattr(saved, "policy", saved), getattr(saved, "env", None)
    if job.env is None and env is None:
        raise ValueError("A policy does not hold its environment. Pass --env.")
    env = changed_env(job.env or env, job.env_params)

    if all_seeds:
        print(
            all_seeds.evaluate(job.key, job.env, episodes=job.episodes, explore=job.explore, **job.env_params)
        )
    else:
        print(_played(job, policy, env))
    if job.animate:
        animate(job.key, policy, env, path=job.animate, explore=job.explore)
        print(f"Animation: {job.animate}")
    if job.export:
        job.export.write_bytes(export(policy, explore=job.explore).serialize())
        print(f"Exported policy: {job.export}")
    return 0


def _played(job: Evaluation, policy: Any, env: envs.Env) -> str:
    evaluate = host.evaluate if isinstance(env, envs.Hosted) else loop.evaluate
    episodes = evaluate(job.key, policy, env, episodes=job.episodes, explore=job.explore)
    mean, _, low, high, count = mean_interval(np.asarray(episodes.returns))
    interval = f" (95% interval {low:.5g} to {high:.5g})" if count > 1 else ""
    cut_short = f" {episodes.cut_short.sum()} were cut short." if episodes.cut_short.any() else ""
    return f"Mean return {mean:.5g}{interval} over {len(episodes.returns)} episodes.{cut_short}"
