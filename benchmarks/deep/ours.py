"""The workloads in rljax. Its budget is not compiled in, so the shortest call times its compilation."""

from typing import Any

import jax
from flax import linen as nn

import rljax
import rljax.experiment
from benchmarks.deep import EVAL_EPISODES, Workload
from benchmarks.deep.jobs import job, vmapped
from benchmarks.harness import Job

REPORTS = 50


class FlaxConvNet(nn.Module):
    """MinAtar's network with layer norm, as it is usually written."""

    @nn.compact
    def __call__(self, x: Any) -> Any:
        x = nn.relu(nn.LayerNorm()(nn.Conv(16, (3, 3), padding="VALID")(x)))
        return nn.relu(nn.LayerNorm()(nn.Dense(128)(x.reshape(len(x), -1))))


def torso(work: Workload) -> nn.Module:
    if work.torso == "mlp":
        return rljax.networks.MLP(work.hidden, getattr(jax.nn, work.activation))
    return rljax.networks.ConvNet() if work.torso == "conv" else FlaxConvNet()


def agent_for(work: Workload) -> Any:
    epsilon = rljax.schedules.Linear(1, 0.05, work.exploration_steps)
    replay = {
        "train_every": work.num_envs,
        "batch_size": work.batch_size,
        "buffer_size": work.buffer_size,
        "learning_starts": work.learning_starts,
    }
    q_replay = replay | {"epsilon": epsilon, "target_every": work.target_every}
    epochs = {"unroll": work.unroll, "epochs": work.epochs, "minibatches": work.minibatches}
    own: dict[str, dict[str, Any]] = {
        "dqn": q_replay
        | {"double": work.double_dueling, "dueling": work.double_dueling, "prioritised": work.prioritised},
        "iqn": q_replay
        | {
            "fractions": work.fractions,
            "target_fractions": work.fractions,
            "kappa": 1,
            "normalise_rewards": False,
        },
        "pqn": epochs | {"epsilon": epsilon, "lam": 0.9},
        "ppo": epochs | {"entropy_weight": 0.01},
        "sac": replay | {"tau": 0.01, "temperature": 1},
        "td3": replay
        | {"tau": 0.01, "exploration_noise": 0.15, "target_noise": 0.1, "target_noise_clip": 0.25},
    }
    return getattr(rljax.agents, work.agent.upper())(
        network=torso(work),
        learning_rate=work.learning_rate,
        num_envs=work.num_envs,
        gamma=0.99,
        **own.get(work.agent, {"unroll": work.unroll}),
    )


def sweep(work: Workload) -> Job:
    agent, env = agent_for(work), rljax.envs.make(work.env)

    def scores(steps: int = work.steps) -> Any:
        return rljax.sweep(agent, env, seeds=work.seeds, steps=steps, eval_episodes=EVAL_EPISODES).scores

    return job(work, scores, lambda: scores(work.block))


def train(work: Workload) -> Job:
    """Two plain calls for one seed, and for more the caller's own `jit` and `vmap` of them."""
    agent, env = agent_for(work), rljax.envs.make(work.env)

    def one_seed(key: Any, steps: int = work.steps) -> Any:
        run = rljax.train(key, agent, env, steps, reports=REPORTS)
        return rljax.evaluate(1, run, episodes=EVAL_EPISODES).returns.mean()

    if work.seeds > 1:
        return vmapped(work, one_seed)
    return job(work, lambda: float(one_seed(0)), lambda: float(one_seed(0, REPORTS * work.block)))
