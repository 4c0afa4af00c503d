"""Time rljax.dp beside QuantEcon and mdpax, and print the tables of docs/planning.md.

    python benchmarks/planning.py [--only TEXT] [--repeats N] [--no-mdpax] [--out FILE]

Run it on an idle machine. The first call builds each peer an environment of its own.
"""

import json
import statistics
import subprocess
import sys
import tempfile
from importlib.metadata import version
from pathlib import Path

import numpy as np
import planning_models as models
import tyro
from harness import describe_setup, header, measure, peer_python, pinned, row

from rljax import dp

QUANTECON_METHODS = ("mpi", "mpi k=5", "mpi k=80", "pi", "vi")
STARTUP_SECONDS = 10

Timing = dict[str, float]


def interpreter(contender: str) -> Path | str:
    if contender.startswith("quantecon"):
        return peer_python("quantecon", "quantecon==0.13.1")
    if contender == "mdpax":
        return peer_python(f"mdpax-jax{version('jax')}", "mdpax==0.2.2", *pinned("jax", "jaxlib"))
    return sys.executable


def time_once(contender: str, folder: Path, name: str, method: str, patience: float | None = None) -> Timing:
    """Return nothing for a contender that outlasts `patience`, or cannot take the model."""
    arguments = contender, str(folder), name, method
    try:
        return measure(interpreter(contender), "planning_contenders.py", *arguments, timeout=patience)
    except subprocess.TimeoutExpired:
        return {}


def duel(folder: Path, name: str, method: str, rivals: tuple[str, ...], kind: str, repeats: int) -> dict:
    """Find QuantEcon's fastest method, then time it and ours in turns."""
    tried: dict[str, Timing] = {}
    for rival in rivals:
        patience = (
            STARTUP_SECONDS + 4 * min(timing["seconds"] for timing in tried.values()) if tried else None
        )
        if timing := time_once(f"quantecon{kind}", folder, name, rival, patience):
            tried[rival] = timing
        else:
            print(f"QuantEcon's {rival} was stopped after {patience:.0f} s on {name}.", file=sys.stderr)
    best = min(tried, key=lambda rival: tried[rival]["seconds"])
    entries = {"rljax": method, "quantecon": best}
    rounds = [
        {who: time_once(who + kind, folder, name, how) for who, how in entries.items()}
        for _ in range(repeats)
    ]
    result = {
        who: {figure: min(turn[who][figure] for turn in rounds) for figure in tried[best]} for who in entries
    }
    return {**result, "method": best, "ratio": result["quantecon"]["seconds"] / result["rljax"]["seconds"]}


def compare(name: str, folder: Path, repeats: int, with_mdpax: bool) -> dict:
    if name in models.BATCHES:
        transitions, rewards = models.batch(*models.BATCHES[name])
        np.savez(folder / "model.npz", transitions, rewards)
        singles = (
            dp.MDP.from_dense(*arrays, models.GAMMA) for arrays in zip(transitions, rewards, strict=True)
        )
        np.save(folder / "exact.npy", [dp.solve(mdp).values for mdp in singles])
        return duel(folder, name, "solve", QUANTECON_METHODS, "_batch", repeats)
    mdp = (models.MODELS | models.VALUE_ITERATION)[name]()
    models.export(mdp, folder / "model.npz")
    np.save(folder / "exact.npy", dp.solve(mdp).values)
    method, rivals = ("solve", QUANTECON_METHODS) if name in models.MODELS else ("value_iteration", ("vi",))
    result = duel(folder, name, method, rivals, "", repeats)
    return result | {"mdpax": time_once("mdpax", folder, name, "vi", 120) if with_mdpax else {}}


def milliseconds(timing: Timing) -> str:
    return format(float(format(1e3 * timing["seconds"], ".3g")), ",g") if timing else ""


def main(only: str = "", repeats: int = 3, mdpax: bool = True, out: Path | None = None) -> None:
    """Time the planners.

    Args:
        only: Run only the models whose name holds this text, or "memory".
        repeats: Keep the best of this many processes.
        mdpax: Whether to time mdpax too. It brings several gigabytes of CUDA libraries.
        out: Also write the figures to this JSON file.
    """
    everything = [*models.MODELS, *models.VALUE_ITERATION, *models.BATCHES]
    names = [name for name in everything if only.lower() in name.lower()]
    if not names and only.lower() != "memory":
        sys.exit(f"Nothing is named {only!r}. Choose from: memory; {'; '.join(everything)}.")
    results: dict = {"setup": describe_setup("jax", "numpy")}
    with tempfile.TemporaryDirectory() as folder:
        if names:
            titles = "rljax (ms)", "QuantEcon (ms)", "Its method", "Ratio", "mdpax (ms)"
            header("Model", *titles, "First call (s)", "Errors")
        for name in names:
            result = results[name] = compare(name, Path(folder), repeats, mdpax)
            timings = [result.get(who, {}) for who in ("rljax", "quantecon", "mdpax")]
            ours, theirs, other = map(milliseconds, timings)
            firsts = " / ".join(f"{timing['first_seconds']:.1f}" for timing in timings if timing)
            errors = " / ".join(f"{timing['error']:.0e}" for timing in timings if timing)
            row(name, ours, theirs, result["method"], f"{result['ratio']:.1f}", other, firsts, errors)
        if len(ratios := [results[name]["ratio"] for name in names if name in models.MODELS]) > 1:
            print(f"\n`solve` is {statistics.geometric_mean(ratios):.2f} times as fast, in geometric mean.")
        if only.lower() in "memory":
            header("States, with 4 actions and 3 successors", "Build (s)", "First solve (s)", "Peak (GB)")
            for states in (500_000, 5_000_000):
                timing = results[states] = time_once("rljax_large", Path(folder), str(states), "solve")
                figures = (timing[key] for key in ("build_seconds", "first_seconds", "peak_gigabytes"))
                row(f"{states:,}", *(f"{figure:.1f}" for figure in figures))
    if out:
        out.write_text(json.dumps(results, indent=2))


if __name__ == "__main__":
    tyro.cli(main)
