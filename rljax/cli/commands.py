"""`rljax train` and `rljax list`."""

import dataclasses
import inspect
import itertools
import os
import re
from pathlib import Path
from typing import Any

from rljax import agents, envs
from rljax.cli import flags
from rljax.config import check_name
from rljax.experiment import sweep
from rljax.loop.budget import DEFAULT_REPORTS

_AGENTS: dict[str, Any] = {name.lower(): getattr(agents, name) for name in agents.__all__ if name != "Agent"}
_BUDGETS = {"dqn": 200_000, "ppo": 500_000, "reinforce": 1_000_000}


@dataclasses.dataclass(frozen=True)
class Experiment:
    """What to train on, and for how long."""

    env: str
    """An environment id from `rljax list`."""
    env_params: flags.Assignments = dataclasses.field(default_factory=dict)
    """Parameters of the environment, such as gravity=5."""
    seeds: int = 8
    """Independent runs, numbered from 0."""
    steps: int | None = None
    """Environment steps for each seed; by default the budget named at the top."""
    reports: int = DEFAULT_REPORTS
    """Points on the learning curve."""
    eval_episodes: int = 32
    """Greedy episodes that score each seed's final policy."""
    plot: Path | None = None
    """Where to save the learning curve; by default a new AGENT-ENV.png here."""
    progress: bool = True
    """Whether to draw a progress bar."""


def run(words: list[str]) -> int:
    commands = {"train": _train, "list": _list}
    return commands[check_name("command", words[0], commands)](words[1:])


def _train(words: list[str]) -> int:
    if not words or words[0].startswith("-"):
        raise ValueError(f"Name the agent first, as in 'rljax train dqn'. Choose from: {', '.join(_AGENTS)}.")
    name = check_name("agent", words[0], _AGENTS)
    about = f"{_headline(_AGENTS[name])} The default budget is {_BUDGETS[name]:,} steps."
    parsed = flags.parse(
        {"experiment": Experiment, "agent": _AGENTS[name]}, words[1:], f"rljax train {name}", about
    )
    job = parsed["experiment"]
    env_id = check_name("environment", job.env, envs.names())
    picture = job.plot or _unused_path(re.sub(r"[^\w.-]", "-", f"{name}-{env_id}"))
    _check_writable(picture)
    results = sweep(
        parsed["agent"],
        envs.make(env_id, **job.env_params),
        seeds=job.seeds,
        steps=_BUDGETS[name] if job.steps is None else job.steps,
        reports=job.reports,
        eval_episodes=job.eval_episodes,
        progress=job.progress,
    )
    print(results.summary(), flush=True)
    results.plot(picture, title=env_id)
    print(f"Learning curve: {picture}")
    return 0 if results.summary().seeds.all() else 1


def _unused_path(stem: str) -> Path:
    candidates = (Path(f"{stem}-{n}.png" if n > 1 else f"{stem}.png") for n in itertools.count(1))
    return next(path for path in candidates if not path.exists())


def _check_writable(picture: Path) -> None:
    """Refuse now what would otherwise fail after all the training."""
    check_name("picture format", picture.suffix, (".png", ".pdf", ".svg", ".jpg"))
    if picture.is_dir() or not picture.parent.is_dir() or not os.access(picture.parent, os.W_OK):
        raise ValueError(
            f"Cannot write {picture}. Give --plot a file in a folder that exists and is writable."
        )


def _list(words: list[str]) -> int:
    topics = [check_name("list", word, ("agents", "envs", "environments")) for word in words] or [
        "agents",
        "envs",
    ]
    sections = []
    if "agents" in topics:
        sections.append(["Agents", *(f"{name:<11}{_headline(agent)}" for name, agent in _AGENTS.items())])
    if topics != ["agents"]:
        sections.append(["Environments", *envs.names()])
    print("\n\n".join("\n  ".join(lines) for lines in sections))
    return 0


def _headline(agent: type) -> str:
    return (inspect.getdoc(agent) or "").splitlines()[0]
