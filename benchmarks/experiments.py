"""What a sweep's conveniences cost, and how it scales. Usage: python benchmarks/experiments.py [PART ...]"""

import json
import resource
import sys
import tempfile
import time

import jax
from harness import describe_setup, header, measure, row

import rljax
from rljax.agents import DQN, PPO, QLearning
from rljax.experiment import programs
from rljax.loop import run as loop

OVERHEAD = {
    "DQN, CartPole, 16 seeds, 200k steps": (DQN, "CartPole-v1", 16, 200_000),
    "PPO, CartPole, 16 seeds, 500k steps": (PPO, "CartPole-v1", 16, 500_000),
    "Q-learning, Taxi, 1000 seeds, 200k steps": (QLearning, "Taxi-v4", 1000, 200_000),
}
SCALE_STEPS = 10_240


def seconds(*arguments, saves: bool = False, **settings) -> float:
    with tempfile.TemporaryDirectory() as folder:
        began = time.perf_counter()
        rljax.sweep(*arguments, checkpoint=folder if saves else None, **settings)
        return time.perf_counter() - began


def without_metrics(run, window, blocks):
    """The same training. Nothing reads the metrics, so XLA drops them."""
    return jax.lax.fori_loop(0, blocks, lambda _, run: loop._one_block(run)[0], run), window


def overhead(name: str) -> dict[str, float]:
    kind, env, seeds, steps = OVERHEAD[name]
    twin = type("Twin", (kind,), {})  # It has programs of its own.
    ways = {"bare": (twin(), {"progress": False, "reports": 1}), "full": (kind(), {"saves": True})}
    best = dict.fromkeys(ways, float("inf"))
    for way, (agent, settings) in ways.items():
        programs.advance = without_metrics if way == "bare" else loop.advance
        seconds(agent, env, seeds=seeds, steps=agent.num_envs * agent.unroll, **settings)
    for _ in range(3):
        for way, (agent, settings) in ways.items():
            best[way] = min(best[way], seconds(agent, env, seeds=seeds, steps=steps, **settings))
    return best


def scale(seeds: str, saves: str) -> dict[str, float]:
    settings = {"steps": SCALE_STEPS, "progress": False, "saves": saves == "True"}
    seconds(PPO(), "CartPole-v1", seeds=16, **settings)
    taken = seconds(PPO(), "CartPole-v1", seeds=int(seeds), **settings)
    return {"seconds": taken, "peak": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6}


def main(parts: list[str]) -> None:
    describe_setup("jax", "orbax-checkpoint")
    if "overhead" in parts:
        header("Sweep", "Bare (s)", "With progress, metrics and a checkpoint (s)", "Cost")
        for name in OVERHEAD:
            bare, full = measure(sys.executable, "experiments.py", "--", "overhead", name).values()
            row(name, f"{bare:.2f}", f"{full:.2f}", f"{full / bare - 1:+.1%}")
    if "scale" in parts:
        header("PPO seeds", "Checkpoint", "Seconds", "Milliseconds a seed", "Peak memory (GB)")
        for seeds, saves in ((256, False), (1024, False), (4096, False), (1024, True)):
            taken, peak = measure(
                sys.executable, "experiments.py", "--", "scale", str(seeds), str(saves)
            ).values()
            row(seeds, "yes" if saves else "no", f"{taken:.1f}", f"{1e3 * taken / seeds:.1f}", f"{peak:.2f}")


if __name__ == "__main__":
    if sys.argv[1:2] == ["--"]:
        print(json.dumps({"overhead": overhead, "scale": scale}[sys.argv[2]](*sys.argv[3:])))
    else:
        main(sys.argv[1:] or ["overhead", "scale"])
