"""`rljax bandit`."""

import dataclasses
from pathlib import Path
from typing import Any

import numpy as np

from rljax import bandits
from rljax.bandits.simulation import check_suited
from rljax.cli import flags, pictures
from rljax.config import Real, check_count, check_name
from rljax.keys import MAX_SEED

POLICIES: dict[str, Any] = {
    "greedy": bandits.Greedy,
    "epsilon-greedy": bandits.EpsilonGreedy,
    "softmax": bandits.Softmax,
    "gradient": bandits.GradientBandit,
    "ucb1": bandits.UCB1,
    "kl-ucb": bandits.KLUCB,
    "thompson": bandits.Thompson,
    "gaussian-thompson": bandits.GaussianThompson,
    "exp3": bandits.Exp3,
    "linucb": bandits.LinUCB,
    "linear-thompson": bandits.LinearThompson,
}

_OPTIONS = {
    "testbed": ("arms", "stds"),
    "bernoulli": ("means",),
    "gaussian": ("means", "stds"),
    "drifting": ("means", "stds", "arms", "drift"),
    "linear": ("arms", "stds", "features"),
    "table": ("table",),
}
"""The options that each problem takes."""

_DEFAULT_STEPS, _DEFAULT_ARMS, _DEFAULT_FEATURES = 1000, 10, 5


@dataclasses.dataclass(frozen=True)
class Comparison:
    """What to play, and for how long."""

    problem: str | None = None
    """testbed, bernoulli, gaussian, drifting, linear or table; by default the first to fit the options."""
    means: list[float] | None = None
    """Each arm's mean reward."""
    stds: list[float] | None = None
    """The rewards' standard deviation, or with --means one for each arm; 1 by default."""
    arms: int | None = None
    """How many arms, where no --means say so; 10 by default."""
    drift: Real | None = None
    """The standard deviation of a drifting mean's move at each step; 0.01 by default."""
    features: int | None = None
    """The length of the linear problem's context; 5 by default. Its weights are drawn from N(0, 1)."""
    table: Path | None = None
    """A .npy file of rewards: (steps, arms) or (runs, steps, arms)."""
    steps: int | None = None
    """Pulls in each run; by default 1000, or all of the table."""
    runs: int | None = None
    """Independent runs; by default 1000, or as many as the table has."""
    reports: int = 100
    """Points on each curve. The printed reward and optimal share are those of the last."""
    seed: int = 0
    """Every policy meets the same problems and noise."""
    plot: Path | None = None
    """Where to save the curves; by default a new bandit-PROBLEM.png here."""


def run(words: list[str]) -> int:
    naming, options = flags.split_leading(words)
    job = flags.parse({"job": Comparison}, options, "rljax bandit", _about())["job"]
    name, problem = _problem(job)
    steps = job.steps
    if steps is None:
        steps = problem.rewards.shape[-2] if isinstance(problem, bandits.Table) else _DEFAULT_STEPS

    problem = problem.for_budget(check_count("steps", steps))
    policies = _suited(_policies(naming), problem)
    picture = pictures.destination(job.plot, f"bandit-{name}")

    results = {
        label: bandits.simulate(job.seed, policy, problem, steps, job.runs, job.reports)
        for label, policy in policies.items()
    }
    runs, arms = next(iter(results.values())).pulls.shape
    title = f"{name.capitalize()}: {arms:,} arms, {runs:,} runs"
    print(f"{title}. Means ± standard errors; regret is summed from step 1.\n")
    print(bandits.summary(results), flush=True)
    bandits.plot(results, picture, title=title)
    print(f"\nCurves: {picture}")
    return 0


def _suited(named: dict[str, bandits.Policy], problem: bandits.Problem) -> dict[str, bandits.Policy]:
    """Refuse a named policy that cannot play, before any other has. With none named, find all that can."""
    suited = {}
    for label, policy in (named or {name: kind() for name, kind in POLICIES.items()}).items():
        try:
            check_suited(policy, problem)
            suited[label] = policy
        except ValueError as mistake:
            if named:
                raise ValueError(f"{label}: {mistake}") from None
    return suited


def _about() -> str:
    def settings(kind: Any) -> str:
        values = {field.name: field.default for field in dataclasses.fields(kind) if field.name != "features"}
        return " ".join(f"{name}={f'{v:.3g}' if isinstance(v, float) else v}" for name, v in values.items())

    return "\n\n".join([
        "Compare bandit policies on a problem. Name the policies first, each followed by any NAME=VALUE "
        "settings. Without any, all that suit the problem are compared.",
        "Example: rljax bandit ucb1 c=2 epsilon-greedy epsilon=linear,1,0.01,500 --means 0.6 0.5 0.3",
        *(f"{name} {settings(kind)}" for name, kind in POLICIES.items()),
    ])  # fmt: skip


def _policies(words: list[str]) -> dict[str, bandits.Policy]:
    """Read names, each followed by its settings. A policy's words are its label."""
    groups: list[list[str]] = []
    for word in words:
        if "=" not in word:
            groups.append([_policy_name(word)])
        elif groups:
            groups[-1].append(word)
        else:
            raise ValueError(f"{word} sets no policy. Name one first, as in 'rljax bandit ucb1 c=2'.")
    policies = {}
    for name, *assignments in groups:
        pairs = [word.split("=", 1) for word in assignments]
        settings = {setting.lower().replace("-", "_"): flags.setting_value(text) for setting, text in pairs}
        if len(settings) < len(pairs):
            raise ValueError(f"{name} has a setting twice. To compare two values, name {name} before each.")
        policies[" ".join([name, *assignments])] = POLICIES[name](**settings)
    return policies


def _policy_name(word: str) -> str:
    """Take a class's name as well, and underscores for hyphens."""
    by_class = {kind.__name__.lower(): name for name, kind in POLICIES.items()}
    return by_class.get(word.lower()) or check_name("policy", word.replace("_", "-"), POLICIES)


def _problem(job: Comparison) -> tuple[str, bandits.Problem]:
    given = {option for options in _OPTIONS.values() for option in options if vars(job)[option] is not None}
    fitting = (name for name, options in _OPTIONS.items() if given.issubset(options))
    name = check_name("problem", job.problem or next(fitting, "testbed"), _OPTIONS)
    if extra := sorted(given.difference(_OPTIONS[name])):
        takes = ", ".join(f"--{option}" for option in _OPTIONS[name])
        raise ValueError(f"The {name} problem has no --{extra[0]}. It takes {takes}; or set --problem.")
    if name in ("bernoulli", "gaussian", "table") and _OPTIONS[name][0] not in given:
        raise ValueError(f"The {name} problem needs --{_OPTIONS[name][0]}.")
    if {"arms", "means"} <= given:
        raise ValueError("--means says how many arms there are. Leave --arms out.")

    arms = _DEFAULT_ARMS if job.arms is None else check_count("arms", job.arms)
    stds: Any = 1 if job.stds is None else job.stds[0] if len(job.stds) == 1 else job.stds
    if job.means is None and np.ndim(stds):
        raise ValueError(f"Without --means, --stds takes one number, but got {len(stds)}.")
    match name:
        case "testbed":
            return name, bandits.Testbed(arms, std=stds)
        case "bernoulli":
            return name, bandits.Bernoulli(job.means)
        case "gaussian":
            return name, bandits.Gaussian(job.means, stds)
        case "drifting":
            problem = bandits.Drifting(job.means or np.zeros(arms), stds)
            return name, problem if job.drift is None else problem.replace(drift=job.drift)
        case "linear":
            features = _DEFAULT_FEATURES if job.features is None else check_count("features", job.features)
            rng = np.random.default_rng(check_count("seed", job.seed, 0, MAX_SEED))
            return name, bandits.Linear(rng.normal(size=(arms, features)), stds)
    return name, bandits.Table(_read_table(job.table))


def _read_table(path: Any) -> np.ndarray:
    with path.open("rb") as file:
        try:
            return np.lib.format.read_array(file, allow_pickle=False)
        except ValueError:
            raise ValueError(f"{path} must be an array of numbers saved by numpy.save.") from None
