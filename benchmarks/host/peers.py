"""The workloads in Stable-Baselines3 and in SBX. Making the model and its simulators is not timed."""

import importlib

from stable_baselines3.common.env_util import make_vec_env

from benchmarks.harness import Job
from benchmarks.host import Workload


def train(work: Workload, library: str) -> Job:
    settings = {
        "learning_rate": work.learning_rate,
        "batch_size": work.batch_size,
        "seed": 0,
        "device": "cpu",
    }
    if work.agent == "PPO":
        settings |= {"n_steps": work.unroll, "n_epochs": work.epochs}
    else:
        settings |= {
            "train_freq": work.train_every // work.num_envs,
            "buffer_size": work.buffer_size,
            "learning_starts": work.learning_starts,
            "target_update_interval": work.target_every,
        }
    algorithm = getattr(importlib.import_module(library), work.agent)
    env = make_vec_env(work.env, work.num_envs, seed=0)
    model = algorithm("MlpPolicy", env, policy_kwargs={"net_arch": [64, 64]}, **settings)
    return Job(
        lambda: model.learn(work.steps), work.steps, compile=lambda: model.learn(2 * work.learning_starts)
    )
