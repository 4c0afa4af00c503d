"""Print the final scores of the default agents, as in docs/performance.md.

    python benchmarks/scores.py

The defaults were tuned on seeds from 1000 up; these are seeds 0 to 15.
"""

import rljax
from rljax.agents import DQN, PPO, REINFORCE

JOBS = [
    (DQN(), "CartPole-v1", 200_000),
    (PPO(), "CartPole-v1", 200_000),
    (REINFORCE(), "CartPole-v1", 1_000_000),
    (DQN(), "Acrobot-v1", 500_000),
    (PPO(), "Acrobot-v1", 500_000),
    (PPO(), "Pendulum-v1", 1_000_000),
]

if __name__ == "__main__":
    print("| Agent | Environment | Budget | Median | Mean (95% interval) | Worst seed |")
    print("| --- " * 6 + "|")
    for agent, env, steps in JOBS:
        results = rljax.sweep(agent, env, seeds=16, steps=steps, progress=False)
        summary = results.summary()
        mean = f"{summary.mean[0]:.0f} ({summary.low[0]:.0f} to {summary.high[0]:.0f})"
        cells = (
            summary.agent,
            env,
            f"{steps:,}",
            f"{summary.median[0]:.0f}",
            mean,
            f"{results.scores.min():.0f}",
        )
        print("|", " | ".join(cells), "|", flush=True)
