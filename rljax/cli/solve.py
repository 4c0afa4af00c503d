"""`rljax solve`."""

import dataclasses
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Literal

import numpy as np

from rljax import dp
from rljax.cli import flags, pictures
from rljax.config import Real, check_count, check_name, check_settings
from rljax.dp.tables import TOY_TEXT
from rljax.plot.text import aligned

MODELS: dict[str, Callable[..., dp.MDP]] = {
    name.replace("_", "-"): getattr(dp.problems, name) for name in dp.problems.__all__
}

_METHODS = {
    "fastest": dp.solve,
    "value": dp.value_iteration,
    "policy": dp.policy_iteration,
    "modified": dp.modified_policy_iteration,
}
_WIDEST_GRID = 24


@dataclasses.dataclass(frozen=True)
class Job:
    """How to solve it, and what to show."""

    gamma: Real | None = None
    """The discount; by default the problem's own, and 0.99 for toy text."""
    params: flags.Assignments = dataclasses.field(default_factory=dict)
    """Parameters of the model, such as rows=50 or is_slippery=false."""
    method: Literal["fastest", "value", "policy", "modified"] = "fastest"
    """Value, policy or modified policy iteration."""
    tolerance: Real | None = None
    """The largest error to allow in any value; by default 1e-8."""
    show: int = 30
    """The most rows of values to print."""
    plot: Path | None = None
    """Where to save a picture of the values and the policy."""


def run(words: list[str]) -> int:
    names = [*MODELS, *TOY_TEXT]
    if not words or words[0].startswith("-"):
        if not {"-h", "--help"} & set(words):
            raise ValueError(
                f"Name the model first, as in 'rljax solve gambler'. Choose from: {', '.join(names)}."
            )
        flags.parse({"job": Job}, words, "rljax solve NAME", f"Solve one of: {', '.join(names)}.")
    name = check_name("model", words[0].replace("_", "-"), names)
    about = inspect.getdoc(MODELS[name]) if name in MODELS else None
    job = flags.parse({"job": Job}, words[1:], f"rljax solve {name}", about or f"Solve {name}.")["job"]
    solver, show = _METHODS[check_name("method", job.method, _METHODS)], check_count("show", job.show, 0)
    picture = job.plot and pictures.destination(job.plot, name)
    mdp = _model(name, job.params | ({} if job.gamma is None else {"gamma": job.gamma}))
    solution = solver(mdp, job.tolerance)
    print(f"{name}: {mdp.num_states:,} states, {mdp.num_actions} actions, gamma = {mdp.gamma:.10g}\n")
    print(_tables(solution, show))
    print(f"Value at the start: {mdp.start @ solution.values:.10g}")
    print(f"Error bound: {solution.error_bound:.2g}, after {solution.iterations:,} iterations")
    if picture:
        solution.plot(title=name).savefig(picture)
        print(f"Picture: {picture}")
    return 0


def _model(name: str, settings: flags.Assignments) -> dp.MDP:
    if name in TOY_TEXT:
        import gymnasium

        gamma = settings.pop("gamma", 0.99)
        return dp.MDP.from_gymnasium(gymnasium.make(name, **settings), gamma)
    check_settings(name, MODELS[name], settings)
    if name == "gridworld":
        if "drawing" not in settings:
            raise ValueError("Draw the grid, with a slash between its rows: --params drawing=S../.#G")
        settings["drawing"] = str(settings["drawing"]).split("/")
    return MODELS[name](**settings)


def _tables(solution: dp.Solution, show: int) -> str:
    """Lay values and policy out as the model's grid if that fits, and otherwise as a list of states."""
    labels = solution.action_labels()
    if labels.ndim == 2 and len(labels) <= show and labels.shape[1] <= _WIDEST_GRID:
        values = np.where(labels == "#", "#", np.char.mod("%.4g", solution.values).reshape(labels.shape))
        return f"Values\n{aligned(values.tolist())}\n\nPolicy\n{aligned(labels.tolist())}\n"
    shown = range(min(show, labels.size))
    rows = [(state, f"{solution.values[state]:.8g}", labels.flat[state]) for state in shown]
    more = f"... and {labels.size - show:,} more; see --show.\n" if labels.size > show else ""
    return f"{aligned([('State', 'Value', 'Action'), *rows])}\n{more}"
