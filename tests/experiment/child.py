"""One sweep in a process of its own: python -m tests.experiment.child OPTIONS_AS_JSON."""

import json
import resource
import signal
import sys

import jax
import numpy as np


def sweep(**changes):
    import rljax

    agent = rljax.agents.DQN(
        network=rljax.networks.MLP((8,)),
        learning_starts=50,
        batch_size=8,
        buffer_size=300,
        normalise_obs=True,
    )
    settings = {
        "seeds": 3,
        "steps": 600,
        "reports": 6,
        "by_episode": 4,
        "eval_episodes": 4,
        "progress": False,
    }
    env = rljax.envs.make("RandomWalk", time_limit=20)
    return rljax.sweep(agent, env, **{"grid": {"gamma": [0.5, 0.9, 1]}, **settings} | changes)


def everything(results):
    """Every number in the results, and every bit of every run."""
    from rljax.storage.trees import to_arrays

    runs = [results.run(seed, i) for i in range(len(results.settings)) for seed in results.seeds]
    return to_arrays((results.scores, results.metrics, results.by_episode, results.report_steps, runs))


def main(out=None, cpu_devices=1, cluster=None, largest_file=None, announce=False, **changes):
    signal.signal(signal.SIGINT, signal.default_int_handler)  # A parent in the background passes on "ignore".
    jax.config.update("jax_platforms", "cpu")
    jax.config.update("jax_num_cpu_devices", cpu_devices)
    if cluster:
        address, rank = cluster
        options = {"coordinator_bind_address": address, "cluster_detection_method": "deactivate"}
        jax.distributed.initialize(address, 2, rank, **options)
    if largest_file:
        resource.setrlimit(resource.RLIMIT_FSIZE, (largest_file, largest_file))
    told = []

    def callback(report):
        told.append(report)
        if announce and len(told) == 1:
            print("training", flush=True)

    results = sweep(callback=callback, **changes)
    if out:
        trained = {(report.label, int(seed)) for report in told for seed in report.seeds}
        np.savez(out, trained=len(trained), **everything(results))


if __name__ == "__main__":
    main(**json.loads(sys.argv[1]))
