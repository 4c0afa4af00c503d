"""Final scores on Gymnasium, SMAX and Atari: python -m benchmarks.host.scores FOLDER [NAME ...]

FOLDER takes the checkpoints, so an interrupted job goes on, and the Atari curve.
"""

import sys
from pathlib import Path

import numpy as np

import rljax
from rljax import agents, host
from rljax.schedules import Linear

GAME, GAME_STEPS, GAME_EPISODES, LONGEST_GAME = "ALE/Breakout-v5", 200_000, 16, 2000


def row(env: str, agent: str, steps: int, scores: np.ndarray, digits: int = 0) -> None:
    each = ", ".join(f"{score:.{digits}f}" for score in scores)
    print(f"| {env} | {agent} | {steps:,} | {each} |", flush=True)


def on_gymnasium(folder: Path, agent: object, env: str, steps: int, episodes: int, digits: int = 0) -> None:
    call = {"seeds": 3, "steps": steps, "eval_episodes": episodes, "checkpoint": folder, "progress": False}
    row(env, type(agent).__name__, steps, host.sweep(agent, env, **call).scores[0], digits)


def smax(folder: Path) -> None:
    env, agent = rljax.envs.make("smax/3m"), agents.preset("PPO", "smax")
    results = rljax.sweep(agent, env, seeds=3, steps=1_000_000, checkpoint=folder, progress=False)
    played = [rljax.evaluate(0, results.policy(seed), env, episodes=1000) for seed in results.seeds]
    row("smax/3m, % won", "PPO", 1_000_000, np.array([100 * env.won(x.returns).mean() for x in played]), 1)


def atari(folder: Path) -> None:
    """The preset, scaled down to a budget that two cores can bear."""
    schedules = {"learning_rate": Linear(5e-4, 2.5e-5, 300_000), "epsilon": Linear(1, 0.02, 60_000)}
    agent = agents.preset("PQN", "atari", num_envs=32, minibatches=16, **schedules)
    call = {"seeds": 1, "steps": GAME_STEPS, "reports": 20, "checkpoint": folder, "progress": False}

    def play(policy: object, explore: bool) -> rljax.Episodes:
        return host.evaluate(0, policy, GAME, episodes=GAME_EPISODES, explore=explore, max_steps=LONGEST_GAME)

    def tell(report: rljax.Report) -> None:
        print(report.steps, report.means, file=sys.stderr, flush=True)

    results = host.sweep(agent, GAME, score=lambda key, run: 0.0, callback=tell, **call)
    players = {
        "ε = 0.02": (results.policy(0), True),
        "greedy": (results.policy(0), False),
        "random": ("random", True),
    }
    for name, player in players.items():
        played = play(*player)
        error = played.returns.std(ddof=1) / GAME_EPISODES**0.5
        print(f"{name}: {played.returns.mean():.1f} ± {error:.1f}, {played.cut_short.sum()} cut short")
    figure = results.plot(title=GAME)
    figure.axes[0].axhline(played.returns.mean(), color="grey", linestyle="--", label="random")
    figure.axes[0].legend()
    figure.savefig(folder.parent / "host-atari.png", dpi=110)


JOBS = {
    "cartpole-ppo": lambda x: on_gymnasium(x, agents.PPO(), "CartPole-v1", 100_000, 100),
    "cartpole-dqn": lambda x: on_gymnasium(x, agents.preset("DQN", "classic"), "CartPole-v1", 150_000, 100),
    "taxi": lambda x: on_gymnasium(x, agents.QLearning(num_envs=8), "Taxi-v4", 400_000, 1000, 2),
    "blackjack": lambda x: on_gymnasium(
        x, agents.QLearning(num_envs=8, gamma=1), "Blackjack-v1", 100_000, 20_000, 3
    ),
    "lander": lambda x: on_gymnasium(x, agents.preset("PPO", "box2d"), "LunarLander-v3", 600_000, 100),
    "smax": smax,
    "atari": atari,
}

if __name__ == "__main__":
    for job in sys.argv[2:] or JOBS:
        JOBS[job](Path(sys.argv[1]) / job)
