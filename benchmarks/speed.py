"""Time rljax beside rejax on the same work, and print the tables of docs/performance.md.

    python benchmarks/speed.py [--only TEXT] [--repeats N] [--out FILE]

Run it on an idle machine. The first call builds rejax's own environment, with this one's JAX version.
"""

import json
import subprocess
import sys
import tempfile
import time
from dataclasses import asdict, replace
from importlib.metadata import version
from pathlib import Path

import jax
import jax.numpy as jnp
import tyro
from harness import describe_setup, header, measure, peer_python, pinned, row
from workloads import MINATAR, MINATAR_FLOPS_PER_STEP, WORKLOADS, Workload

HEADLINE = "train dqn --env CartPole-v1 --seeds 32"

Timing = dict[str, float]


def time_once(contender: str, work: Workload) -> Timing:
    python: Path | str = sys.executable
    if contender.startswith("rejax"):
        same = pinned("jax", "jaxlib", "flax", "optax")
        python = peer_python(f"rejax-jax{version('jax')}", "rejax==0.1.3", "gymnax==0.0.9", *same)
    return measure(python, "contenders.py", contender, json.dumps(asdict(work)))


def best_of(repeats: int, entries: dict[str, tuple[str, Workload]]) -> dict[str, Timing]:
    """Take turns, so that a slow spell of the machine falls on every entry."""
    rounds = [{name: time_once(*entry) for name, entry in entries.items()} for _ in range(repeats)]
    return {
        name: {
            figure: (max if figure == "steps_per_second" else min)(turn[name][figure] for turn in rounds)
            for figure in timing
        }
        for name, timing in rounds[0].items()
    }


def against_rejax(names: list[str], repeats: int) -> dict[str, dict[str, Timing]]:
    header("Work", "Interface", "Steps/s", "× rejax", "Compile (s)", "Score")
    results = {}
    for name in names:
        work = WORKLOADS[name]
        contenders = ["rljax sweep", "rljax train"]
        if work.rejax_has_it:
            contenders += ["rejax", "rejax split"] if work.seeds > 1 else ["rejax"]
        timings = results[name] = best_of(repeats, {contender: (contender, work) for contender in contenders})
        for contender, timing in timings.items():
            rate = timing["steps_per_second"]
            ratio = f"{rate / timings['rejax']['steps_per_second']:.2f}" if "rejax" in timings else ""
            figures = (
                f"{rate / 1e3:,.0f}k",
                ratio,
                f"{timing['compile_seconds']:.1f}",
                f"{timing['score']:.0f}",
            )
            row(name if contender == contenders[0] else "", contender, *figures)
    return results


def matmul_flops(size: int = 2048) -> float:
    """Measure the machine's rate on a large float32 matrix product."""
    matrix, square, seconds = jnp.ones((size, size)), jax.jit(lambda x: x @ x), []
    for _ in range(10):
        began = time.perf_counter()
        square(matrix).block_until_ready()
        seconds.append(time.perf_counter() - began)
    return 2 * size**3 / min(seconds)


def convolution(repeats: int) -> dict[str, Timing]:
    """Time PQN on MinAtar, beside the same agent on `nn.Conv` and the limit that its arithmetic sets."""
    on_flax = replace(MINATAR, torso="nn.Conv", steps=MINATAR.steps // 5)
    timings = best_of(repeats, {"`ConvNet`": ("rljax sweep", MINATAR), "`nn.Conv`": ("rljax sweep", on_flax)})
    flops = matmul_flops()
    limit = flops / MINATAR_FLOPS_PER_STEP
    header("PQN, Breakout-MinAtar, 2 seeds", "Steps/s", "× `nn.Conv`", "Share of the limit", "Compile (s)")
    for name, timing in timings.items():
        rate = timing["steps_per_second"]
        ratio = rate / timings["`nn.Conv`"]["steps_per_second"]
        row(
            name,
            f"{rate / 1e3:.1f}k",
            f"{ratio:.1f}",
            f"{rate / limit:.0%}",
            f"{timing['compile_seconds']:.1f}",
        )
    print(f"\nThe limit is {limit / 1e3:.0f}k steps/s, at {flops / 1e9:.0f} GFLOP/s.")
    return timings


def growth(repeats: int) -> dict[str, Timing]:
    many, one = (
        replace(WORKLOADS["DQN, CartPole, 16 seeds"], steps=100_000),
        WORKLOADS["DQN, CartPole, 1 seed"],
    )
    entries = {}
    for size in (10**3, 10**6, 10**7):
        work = replace(one, steps=10**6, buffer_size=size)
        entries[f"`train` for 1,000,000 steps, buffer of {size:,}"] = "rljax train", work
    for size in (10**3, 10**7):
        work = replace(one, steps=200_000, buffer_size=size, prioritised=True)
        entries[f"`train` for 200,000 steps, prioritised buffer of {size:,}"] = "rljax train", work
    for size in (10**5, 10**6):
        entries[f"`sweep` of 16 seeds for 100,000 steps, buffer of {size:,}"] = (
            "rljax sweep",
            replace(many, buffer_size=size),
        )
    for steps in (10**5, 10**6):
        entries[f"`sweep` of 2 seeds for {steps:,} steps"] = (
            "rljax sweep",
            replace(many, seeds=2, steps=steps),
        )
    timings = best_of(repeats, entries)
    header("DQN on CartPole", "Steps/s", "Peak memory (MB)")
    for name, timing in timings.items():
        row(name, f"{timing['steps_per_second'] / 1e3:,.0f}k", f"{timing['peak_megabytes']:,.0f}")
    return timings


def command_line() -> float:
    with tempfile.TemporaryDirectory() as folder:
        began = time.perf_counter()
        command = [sys.executable, "-m", "rljax", *HEADLINE.split()]
        table = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=True).stdout
        seconds = time.perf_counter() - began
    print(f"\n`rljax {HEADLINE}` took {seconds:.0f} s:\n\n{table}")
    return seconds


def main(only: str = "", repeats: int = 3, out: Path | None = None) -> None:
    """Time rljax beside rejax.

    Args:
        only: Run only the parts whose name holds this text: a workload, "convolution", "growth" or "command".
        repeats: Keep the best of this many runs.
        out: Also write the figures to this JSON file.
    """
    results: dict[str, object] = {"setup": describe_setup("jax", "flax", "optax", "gymnax")}
    if names := [name for name in WORKLOADS if only.lower() in name.lower()]:
        results["workloads"] = against_rejax(names, repeats)
    if only.lower() in "convolution":
        results["convolution"] = convolution(repeats)
    if only.lower() in "growth":
        results["growth"] = growth(repeats)
    if only.lower() in "command":
        results["command_seconds"] = command_line()
    if len(results) == 1:
        sys.exit(
            f"Nothing is named {only!r}. Choose from: convolution; growth; command; {'; '.join(WORKLOADS)}."
        )
    if out:
        out.write_text(json.dumps(results, indent=2))


if __name__ == "__main__":
    tyro.cli(main)
