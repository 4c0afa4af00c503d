"""Time rljax's bandits beside numba, NumPy and MABWiser, and print the tables of docs/bandits.md.

    python benchmarks/bandits.py [--only STUDY] [--policies NAME ...] [--repeats N]

Run it on an idle machine. The first call builds the peers' own environment.
"""

import json
import statistics
import sys
from dataclasses import asdict
from pathlib import Path

import tyro
from bandit_workloads import OWN_LOOP, POLICIES, STUDIES, Study
from harness import describe_setup, header, measure, peer_python, row

from rljax.config import check_name

PEERS = ("numba==0.68.1", "mabwiser==2.7.4")

Timings = dict[str, dict[str, float]]


def best_of(
    repeats: int, contenders: list[tuple[Path | str, str]], study: Study, policies: list[str]
) -> list[Timings]:
    """Take turns, so that a slow spell of the machine falls on every contender."""
    arguments = json.dumps(asdict(study)), *policies
    rounds = [[measure(*contender, *arguments) for contender in contenders] for _ in range(repeats)]
    return [
        {name: max((turn[name] for turn in turns), key=lambda t: t["pulls_per_second"]) for name in turns[0]}
        for turns in zip(*rounds, strict=True)
    ]


def figure(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:#.3g}"


def simulations(study: Study, peers: Path, policies: list[str], repeats: int) -> None:
    contenders = [(sys.executable, "bandit_rljax.py"), (peers, "bandit_numba.py"), (peers, "bandit_numpy.py")]
    timings, leads = best_of(repeats, contenders, study, policies), []
    header(
        f"{study}: million pulls/s", "rljax", "numba", "NumPy", "× numba", "× NumPy", "Compile (s)", "Regret"
    )
    for name in policies:
        ours, numba, numpy = rates = [timing[name]["pulls_per_second"] / 1e6 for timing in timings]
        compiling = " / ".join(f"{timing[name]['compile_seconds']:.1f}" for timing in timings[:2])
        regrets = " / ".join(figure(timing[name]["regret"]) for timing in timings)
        row(name, *map(figure, rates), f"{ours / numba:.2f}", f"{ours / numpy:.1f}", compiling, regrets)
        leads.append(ours / max(numba, numpy))
    print(f"\nAgainst the faster peer, in geometric mean: {statistics.geometric_mean(leads):.2f}×")


def own_loops(peers: Path, policies: list[str], repeats: int) -> None:
    contenders = [(sys.executable, "bandit_own_loop.py"), (peers, "bandit_own_loop.py")]
    ours, theirs = best_of(repeats, contenders, OWN_LOOP, policies)
    header(f"{OWN_LOOP}: pulls/s in a Python loop", "rljax", "MABWiser", "× MABWiser")
    for name in theirs:
        rates = ours[name]["pulls_per_second"], theirs[name]["pulls_per_second"]
        row(name, *map(figure, rates), f"{rates[0] / rates[1]:.2f}")


def main(only: str | None = None, policies: tuple[str, ...] = POLICIES, repeats: int = 3) -> None:
    """Time rljax's bandits beside their peers.

    Args:
        only: Run one part: standard, many-runs, medium, many-arms, one-run, few-runs, wide or own-loop.
        policies: The policies to time.
        repeats: Keep the best of this many processes.
    """
    parts = [*STUDIES, "own-loop"]
    parts = [check_name("part", only, parts)] if only else parts
    names = [check_name("policy", name, POLICIES) for name in policies]
    describe_setup("jax")
    peers = peer_python("bandits", *PEERS)
    for part in parts:
        if part in STUDIES:
            simulations(STUDIES[part], peers, names, repeats)
        else:
            own_loops(peers, names, repeats)


if __name__ == "__main__":
    tyro.cli(main)
