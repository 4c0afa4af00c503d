"""The workloads in rejax."""

import os
from typing import Any

from benchmarks.deep import EVAL_EPISODES, Workload
from benchmarks.deep.jobs import vmapped
from benchmarks.harness import Job


def train(work: Workload, threads: int = 1) -> Job:
    import rejax  # Its gymnax starts the back end.
    from rejax.evaluate import evaluate

    shared = {
        "env": work.env,
        "total_timesteps": work.steps,
        "eval_freq": work.steps,
        "skip_initial_evaluation": True,
        "learning_rate": work.learning_rate,
        "num_envs": work.num_envs,
    }
    assert work.agent == "ppo" or work.hidden == (64, 64), "Most of rejax's agents have no other size."
    activation = {"activation": work.activation}
    exploration = {"exploration_fraction": work.exploration_steps / work.steps}
    replay = {
        "batch_size": work.batch_size,
        "buffer_size": work.buffer_size,
        "fill_buffer": work.learning_starts,
    }
    q_replay = replay | exploration | {"target_update_freq": work.target_every, "polyak": 0.0}
    epochs = {"num_steps": work.unroll, "num_epochs": work.epochs, "num_minibatches": work.minibatches}
    head = "DuelingQNetwork" if work.double_dueling else "QNetwork"
    fractions = {"num_tau_samples": work.fractions, "num_tau_prime_samples": work.fractions}
    own: dict[str, dict[str, Any]] = {
        "dqn": q_replay | {"agent_kwargs": activation, "ddqn": work.double_dueling, "agent": head},
        "iqn": q_replay | fractions | {"agent_kwargs": activation},
        "pqn": epochs | exploration,
        "ppo": epochs | {"agent_kwargs": activation | {"hidden_layer_sizes": work.hidden}},
        "sac": replay | {"agent_kwargs": activation},
        "td3": replay | {"actor_kwargs": dict(activation), "critic_kwargs": dict(activation)},
    }
    algorithm = getattr(rejax, work.agent.upper()).create(**shared, **own[work.agent])

    def score(algorithm: Any, state: Any, key: Any) -> Any:
        return evaluate(algorithm.make_act(state), key, algorithm.env, algorithm.env_params, EVAL_EPISODES)[1]

    algorithm = algorithm.replace(eval_callback=score)
    return vmapped(work, lambda key: algorithm.train(key)[1].mean(), threads)


def split(work: Workload) -> Job:
    return train(work, max(n for n in range(1, (os.cpu_count() or 1) + 1) if work.seeds % n == 0))
