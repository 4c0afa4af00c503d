"""Writes samples of the present format: python -m tests.storage.fixtures FOLDER.

Run it once for each new format, and never again for an old one. Later releases must open what it wrote.
"""

import json
import sys
from pathlib import Path

import jax
import numpy as np

import rljax
from rljax import agents
from rljax.networks import MLP
from rljax.schedules import Linear

_DEEP = {"network": MLP((2,)), "num_envs": 2, "normalise_obs": True}
_REPLAY = {**_DEEP, "buffer_size": 8, "batch_size": 2, "learning_starts": 0, "train_every": 4}
_BONUS = {"hidden": (2,), "buffer_size": 8, "batch_size": 2, "train_every": 4}


def the_sweep(folder, steps):
    """Its settings are spelt out, so that a new default does not make it another sweep."""
    agent = agents.Sarsa(gamma=1, epsilon=Linear(1, 0.1, 50), lam=0.5, num_envs=1, unroll=1, initial_value=0)
    env = rljax.envs.make("RandomWalk", states=5, time_limit=20)
    settings = {"seeds": 2, "eval_every": 20, "by_episode": 2, "eval_episodes": 2, "progress": False}
    return rljax.sweep(
        agent, env, grid={"learning_rate": [0.1, 0.5]}, steps=steps, checkpoint=folder, **settings
    )


def every_agent():
    ppo = agents.PPO(**_DEEP, unroll=2, epochs=1, minibatches=1)
    swing_up = [
        agents.DQN(**_REPLAY, n_step=2, prioritised=True, dueling=True), agents.IQN(**_REPLAY),
        agents.PQN(**_DEEP, unroll=2, minibatches=1), agents.A2C(**_DEEP, unroll=2, memory_size=2),
        agents.REINFORCE(**_DEEP, unroll=2), agents.LinearSarsa(lam=0.5), agents.LinearQLearning(),
        agents.LinearTD(), agents.TDC(), agents.WithBonus(ppo, agents.VIME(**_BONUS)),
    ]  # fmt: skip
    walk = [
        agents.WithBonus(agents.QLearning(), agents.RND(**_BONUS)),
        agents.WithBonus(agents.ExpectedSarsa(), agents.CountBonus()), agents.DoubleQLearning(),
        agents.DynaQ(), agents.CertaintyEquivalent(), agents.MonteCarloControl(), agents.TDPrediction(),
        agents.MonteCarloPrediction(),
    ]  # fmt: skip
    groups = [
        (swing_up, rljax.envs.make("SparseSwingUp", time_limit=5)),
        (
            [agents.SAC(**_REPLAY), agents.TD3(**_REPLAY)],
            rljax.envs.make("SparseSwingUp", time_limit=5, continuous=True),
        ),
        (walk, rljax.envs.make("RandomWalk", time_limit=5)),
    ]
    call = {"seeds": 1, "steps": 16, "reports": 1, "keep": "run", "eval_episodes": 1, "progress": False}
    return rljax.Results.join([rljax.sweep(group, env, **call) for group, env in groups])


def learnt(policy):
    """A number that depends on every weight and statistic that the policy uses."""
    return sum(float(np.abs(np.nan_to_num(np.float64(leaf))).sum()) for leaf in jax.tree.leaves(policy.state))


def main(folder):
    swept, all_agents = the_sweep(folder / "sweep", 40), every_agent()
    run = rljax.train(0, agents.DQN(**_REPLAY), rljax.envs.make("CartPole-v1", gravity=5), 40, reports=2)
    for name, value in {"agents": all_agents, "run": run, "policy": run.policy}.items():
        rljax.save(folder / name, value)
    obs = [[0.1, -0.2, 0.05, 0.3]]
    expected = {
        "sweep": swept.metrics["eval_return"].tolist(),
        "agents": {name: learnt(all_agents.policy(0, i)) for i, name in enumerate(all_agents.labels)},
        "obs": obs,
        "action_values": run.agent.action_values(run.state, np.float32(obs)).tolist(),
    }
    (folder / "expected.json").write_text(json.dumps(expected, indent=1) + "\n")
    for lock in folder.rglob("*.lock"):
        lock.unlink()


if __name__ == "__main__":
    main(Path(sys.argv[1]))
