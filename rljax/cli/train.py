"""`rljax train`."""

import contextlib
import dataclasses
import inspect
import signal
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from rljax import agents, envs
from rljax.agents import presets
from rljax.cli import flags, pictures, report
from rljax.config import check_name
from rljax.envs.registry import check_id
from rljax.experiment import sweep
from rljax.experiment.groups import EVALUATION
from rljax.experiment.pictures import MAX_LINES

AGENTS: dict[str, Any] = {
    name.lower(): getattr(agents, name)
    for name in sorted(agents.__all__, key=str.lower)
    if hasattr(getattr(agents, name), "learn") and name not in ("Agent", "WithBonus")
}
BONUSES = {"vime": agents.VIME, "rnd": agents.RND, "counts": agents.CountBonus}
_USUAL_BUDGET = 200_000
_BUDGETS = {
    "a2c": 300_000,
    "ppo": 500_000,
    "pqn": 300_000,
    "reinforce": 1_000_000,
    "sac": 50_000,
    "td3": 50_000,
}


@dataclasses.dataclass(frozen=True)
class Experiment:
    """What to train on, and for how long."""

    env: list[str]
    """One or more ids: from `rljax list`, or Gymnasium's, or such as ALE/Pong-v5 and smax/3m."""
    env_params: flags.Assignments = dataclasses.field(default_factory=dict)
    """Parameters of the environment, such as gravity=5."""
    bins: int | None = None
    """Cut each entry of a continuous observation into this many cells, for a tabular agent."""
    low: list[float] | None = None
    """With --bins, the lower edge of each entry; by default the observation space's."""
    high: list[float] | None = None
    """With --bins, the upper edges."""
    preset: str | None = None
    """Start from the agent's tuned settings of this name, such as classic or atari, and their budget."""
    bonus: list[str] = dataclasses.field(default_factory=list)
    """An exploration bonus, vime, rnd or counts, and its settings: vime weight=1e-3 hidden=64."""
    grid: list[str] = dataclasses.field(default_factory=list)
    """Values to try in every combination, such as gamma=0.9,0.99 env.length=0.5,1 network=64:64,128:tanh."""
    seeds: int = 8
    """Independent runs, numbered from 0."""
    steps: int | None = None
    """Environment steps for each seed; by default the budget named at the top."""
    reports: int | None = None
    """Points on the learning curve; by default 50."""
    eval_every: int | None = None
    """Score the policy every so many steps, and draw that curve instead."""
    by_episode: int | None = None
    """Draw the curve over this many first episodes, and not over steps."""
    eval_episodes: int = 32
    """Greedy episodes that score each seed's final policy."""
    out: Path | None = None
    """A folder to save to. The same command goes on where it stopped, and more steps extend it."""
    plot: Path | None = None
    """Where to save the learning curves; by default curves.png in --out, or a new AGENT-ENV.png here."""
    progress: bool = True
    """Whether to draw a progress bar."""


def run(words: list[str]) -> int:
    typed, options = flags.split_leading(words)
    if not typed:
        raise ValueError(f"Name the agent first, as in 'rljax train dqn'. Choose from: {', '.join(AGENTS)}.")
    names = [check_name("agent", word.replace("-", "").replace("_", ""), AGENTS) for word in typed]
    jobs, chosen, budgets = zip(*(_read(name, options) for name in dict.fromkeys(names)), strict=True)
    job = jobs[0]
    env_ids = [check_id(name) for name in job.env]
    grid = flags.grid(job.grid, chosen[0])
    in_out = job.out / "curves.png" if job.out and not job.plot else None
    picture = in_out or pictures.destination(job.plot, "-".join([*names, *env_ids])[:100])
    with _saving_when_stopped(job.out):
        results = sweep(
            [_with_bonus(agent, job.bonus) if job.bonus else agent for agent in chosen],
            {env_id: _environment(env_id, job) for env_id in env_ids},
            grid=grid,
            seeds=job.seeds,
            steps=max(budgets) if job.steps is None else job.steps,
            reports=job.reports,
            eval_every=job.eval_every,
            by_episode=job.by_episode,
            eval_episodes=job.eval_episodes,
            checkpoint=job.out,
            progress=job.progress,
        )
    print(results.summary(), *report.comparison(results, "mean"), sep="\n", flush=True)
    if len(results.settings) <= MAX_LINES:
        metric = EVALUATION if job.eval_every and not job.by_episode else "episode_return"
        results.plot(picture, metric=metric, title=env_ids[0] if len(env_ids) == 1 else None)
        print(f"Learning curve: {picture}")
    return 0 if np.isfinite(results.scores).any() else 1


def _read(name: str, options: list[str]) -> tuple[Experiment, Any, int]:
    """Return the experiment, one agent and its usual budget. Several agents all get the same flags."""
    kind, budget = AGENTS[name], _BUDGETS.get(name, _USUAL_BUDGET)
    about = f"{headline(kind)} The default budget is {budget:,} steps."
    given = flags.read({"experiment": Experiment, "agent": kind}, options, f"rljax train {name}", about)
    job, settings = Experiment(**given["experiment"]), flags.Assignments()
    if job.preset is not None:
        _, (settings, budget) = presets.find(kind, job.preset)
    return job, kind(**settings | given["agent"]), budget


def _with_bonus(agent: Any, words: list[str]) -> agents.WithBonus:
    kind, settings = BONUSES[check_name("bonus", words[0], BONUSES)], flags.assignments(words[1:])
    weight = {"weight": settings.pop("weight")} if "weight" in settings else {}
    return agents.WithBonus(agent, kind(**settings), **weight)


def _environment(env_id: str, job: Experiment) -> Any:
    if job.bins is None and (job.low or job.high):
        raise ValueError("--low and --high are the edges of a grid. Pass --bins too.")
    # From an id, the grid can also set the arguments that make the environment.
    env: Any = envs.make(env_id, **job.env_params) if job.env_params else env_id
    return env if job.bins is None else envs.Discretised(env, job.bins, job.low, job.high)


@contextlib.contextmanager
def _saving_when_stopped(out: Path | None) -> Iterator[None]:
    """A scheduler's SIGTERM counts as Ctrl-C."""
    usual = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    except KeyboardInterrupt:
        raise KeyboardInterrupt(f"Run the same command to go on from {out}." if out else "") from None
    finally:
        signal.signal(signal.SIGTERM, usual)


def headline(documented: object) -> str:
    return (inspect.getdoc(documented) or "").splitlines()[0]
