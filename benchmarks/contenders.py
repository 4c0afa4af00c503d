"""Time one workload through one interface, in this process, and print the result as JSON.

rejax needs an older gymnax than rljax, so each library is imported only by its own contenders.
"""

import json
import os
import resource
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import jax
import numpy as np
from flax import linen as nn
from workloads import EVAL_EPISODES, Workload

Job = Callable[[], Any]
"""Does a workload, and returns a score for each seed."""
Compile = Callable[[], Job]

REPORTS = 50


class FlaxConvNet(nn.Module):
    """MinAtar's network with layer norm, as it is usually written."""

    @nn.compact
    def __call__(self, x: Any) -> Any:
        x = nn.relu(nn.LayerNorm()(nn.Conv(16, (3, 3), padding="VALID")(x)))
        return nn.relu(nn.LayerNorm()(nn.Dense(128)(x.reshape(len(x), -1))))


def torso(rljax: Any, work: Workload) -> nn.Module:
    if work.torso == "mlp":
        return rljax.networks.MLP(work.hidden, getattr(jax.nn, work.activation))
    return rljax.networks.ConvNet() if work.torso == "conv" else FlaxConvNet()


def rljax_setup(work: Workload) -> tuple[Any, Any, Any]:
    import rljax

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
    agent = getattr(rljax.agents, work.agent.upper())(
        network=torso(rljax, work),
        learning_rate=work.learning_rate,
        num_envs=work.num_envs,
        gamma=0.99,
        **own.get(work.agent, {"unroll": work.unroll}),
    )
    return rljax, agent, rljax.envs.make(work.env)


def warmed_up(job: Callable[[int], Any], trial_steps: int, steps: int) -> Compile:
    """rljax's budget is not compiled in, so the shortest call with the same shapes times its compilation."""

    def compile_job() -> Job:
        jax.block_until_ready(job(trial_steps))
        return lambda: job(steps)

    return compile_job


def ahead_of_time(one_seed: Callable[[Any], Any], seeds: int, threads: int = 1) -> Compile:
    """Compile `jit(vmap(one_seed))`, and give each thread an equal share of the seeds."""
    shares = np.split(np.asarray(jax.random.split(jax.random.PRNGKey(0), seeds)), threads)
    function = jax.vmap(one_seed) if seeds > threads else lambda keys: one_seed(keys[0])[None]

    def compile_job() -> Job:
        program = jax.jit(function).lower(shares[0]).compile()

        def job() -> Any:
            with ThreadPoolExecutor(threads) as pool:
                return np.concatenate(list(pool.map(lambda keys: np.asarray(program(keys)), shares)))

        return job

    return compile_job


def rljax_sweep(work: Workload) -> Compile:
    rljax, agent, env = rljax_setup(work)

    def job(steps: int) -> Any:
        return rljax.sweep(agent, env, seeds=work.seeds, steps=steps, eval_episodes=EVAL_EPISODES).scores

    return warmed_up(job, work.block, work.steps)


def rljax_train(work: Workload) -> Compile:
    rljax, agent, env = rljax_setup(work)

    def one_seed(key: Any, steps: int = work.steps) -> Any:
        run = rljax.train(key, agent, env, steps, reports=REPORTS)
        return rljax.evaluate(1, run, episodes=EVAL_EPISODES).returns.mean()

    if work.seeds == 1:
        return warmed_up(lambda steps: one_seed(0, steps), REPORTS * work.block, work.steps)
    return ahead_of_time(one_seed, work.seeds)


def rejax_train(work: Workload, threads: int = 1) -> Compile:
    import rejax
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
    return ahead_of_time(lambda key: algorithm.train(key)[1].mean(), work.seeds, threads)


def rejax_split(work: Workload) -> Compile:
    cores = os.cpu_count() or 1
    return rejax_train(work, max(n for n in range(1, cores + 1) if work.seeds % n == 0))


CONTENDERS = {
    "rljax sweep": rljax_sweep,
    "rljax train": rljax_train,
    "rejax": rejax_train,
    "rejax split": rejax_split,
}


def measure(contender: str, work: Workload) -> dict[str, float]:
    compile_job = CONTENDERS[contender](work)
    began = time.perf_counter()
    job = compile_job()
    compiled = time.perf_counter()
    scores = np.asarray(job())
    finished = time.perf_counter()
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return {
        "compile_seconds": compiled - began,
        "steps_per_second": work.seeds * work.steps / (finished - compiled),
        "score": float(scores.mean()),
        "peak_megabytes": peak / 1e6,
    }


if __name__ == "__main__":
    fields = json.loads(sys.argv[2])
    print(json.dumps(measure(sys.argv[1], Workload(**fields | {"hidden": tuple(fields["hidden"])}))))
