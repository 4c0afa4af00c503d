"""`rljax train`."""

import dataclasses
import inspect
from pathlib import Path
from typing import Any

from rljax import agents, envs
from rljax.cli import flags, pictures
from rljax.config import check_name
from rljax.experiment import sweep
from rljax.loop.budget import DEFAULT_REPORTS

AGENTS: dict[str, Any] = {
    name.lower(): kind
    for name in sorted(agents.__all__)
    if hasattr(kind := getattr(agents, name), "learn") and name != "Agent"
}
_BUDGETS, _USUAL_BUDGET = {"ppo": 500_000, "reinforce": 1_000_000}, 200_000


@dataclasses.dataclass(frozen=True)
class Experiment:
    """What to train on, and for how long."""

    env: str
    """An environment id from `rljax list`."""
    env_params: flags.Assignments = dataclasses.field(default_factory=dict)
    """Parameters of the environment, such as gravity=5."""
    bins: int | None = None
    """Cut each entry of a continuous observation into this many cells, for a tabular agent."""
    low: list[float] | None = None
    """With --bins, the lower edge of each entry; by default the observation space's."""
    high: list[float] | None = None
    """With --bins, the upper edges."""
    seeds: int = 8
    """Independent runs, numbered from 0."""
    steps: int | None = None
    """Environment steps for each seed; by default the budget named at the top."""
    reports: int = DEFAULT_REPORTS
    """Points on the learning curve."""
    by_episode: int | None = None
    """Draw the curve over this many first episodes, and not over steps."""
    eval_episodes: int = 32
    """Greedy episodes that score each seed's final policy."""
    plot: Path | None = None
    """Where to save the learning curve; by default a new AGENT-ENV.png here."""
    progress: bool = True
    """Whether to draw a progress bar."""


def run(words: list[str]) -> int:
    if not words or words[0].startswith("-"):
        raise ValueError(f"Name the agent first, as in 'rljax train dqn'. Choose from: {', '.join(AGENTS)}.")
    name = check_name("agent", words[0].replace("-", "").replace("_", ""), AGENTS)
    budget = _BUDGETS.get(name, _USUAL_BUDGET)
    about = f"{headline(AGENTS[name])} The default budget is {budget:,} steps."
    parsed = flags.parse(
        {"experiment": Experiment, "agent": AGENTS[name]}, words[1:], f"rljax train {name}", about
    )
    job = parsed["experiment"]
    env_id = check_name("environment", job.env, envs.names())
    picture = pictures.destination(job.plot, f"{name}-{env_id}")
    if job.bins is None and (job.low or job.high):
        raise ValueError("--low and --high are the edges of a grid. Pass --bins too.")
    env = envs.make(env_id, **job.env_params)
    results = sweep(
        parsed["agent"],
        env if job.bins is None else envs.Discretised(env, job.bins, job.low, job.high),
        seeds=job.seeds,
        steps=budget if job.steps is None else job.steps,
        reports=job.reports,
        by_episode=job.by_episode,
        eval_episodes=job.eval_episodes,
        progress=job.progress,
    )
    summary = results.summary()
    print(summary, flush=True)
    results.plot(picture, title=env_id)
    print(f"Learning curve: {picture}")
    return 0 if summary.seeds.all() else 1


def headline(documented: object) -> str:
    return (inspect.getdoc(documented) or "").splitlines()[0]
