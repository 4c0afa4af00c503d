"""rljax's batch solvers."""

from typing import Any

import jax
import numpy as np

import rljax
import rljax.experiment
from benchmarks.harness import Job
from benchmarks.linear import ACTIONS, GAMMA, ITERATIONS, LOGS, SAMPLES, with_numpy
from rljax import linear


def lspi(dtype: str, spread: bool) -> Job:
    env, basis = rljax.envs.InvertedPendulum(), linear.bases.pendulum()
    block = jax.vmap(lambda seed: rljax.collect(seed, "random", env, steps=SAMPLES))(np.arange(LOGS))
    columns = block.obs, block.action, block.reward, block.next_obs, block.terminated
    logs = _with_floats(dtype, [np.asarray(column)[:, :, 0] for column in columns])
    np.savez("logs.npz", *logs)
    jax.config.update("jax_enable_x64", dtype == "float64")

    def solve(*log: Any) -> tuple[Any, Any]:
        result = linear.lspi(*log, basis=basis, gamma=GAMMA, num_actions=ACTIONS, max_iterations=ITERATIONS)
        return result.weights, result.iterations

    def facts(found: Any) -> dict[str, float]:
        (weights, iterations), (exact, _) = found, with_numpy.one_by_one(_with_floats("float64", logs))
        errors = abs(weights - exact).max((1, 2)) / abs(exact).max((1, 2))
        return {"Iterations": iterations.mean(), "Error": np.median(errors)}

    program = rljax.spread(solve) if spread else jax.jit(jax.vmap(solve))
    return Job(lambda: jax.device_get(program(*logs)), LOGS, facts)


def _with_floats(dtype: str, columns: list[np.ndarray]) -> list[np.ndarray]:
    return [column.astype(dtype) if column.dtype.kind == "f" else column for column in columns]


def plain(name: str, samples: int, size: int) -> Job:
    """The features are a constant and Gaussians at random places, computed as the solver goes."""
    centres = np.random.default_rng(0).uniform([-1.6, -6], [1.6, 6], (size - 1, 2))
    basis = linear.RadialBasis(centres=centres, width=[0.15, 0.5])
    log = jax.block_until_ready(rljax.collect(0, "random", "InvertedPendulum", steps=samples, num_envs=1000))
    control = {"gamma": GAMMA, "num_actions": ACTIONS, "ridge": 1e-3}
    settings = {
        "lstdq": control | {"policy": linear.GreedyPolicy(basis, np.eye(ACTIONS, size))},
        "lspi": control,
        "sampled_linear_model": {},
        "sampled_bellman_error": {"gamma": GAMMA, "weights": np.ones(size)},
        "fit_encoder": {"width": size // 5},
    }.get(name, {"gamma": GAMMA})
    # One product of the features with themselves, in float64, at half the rate of float32. LSPI repeats it.
    flops = 0 if name == "lspi" else 2 * 2 * samples * size**2
    return Job(
        lambda: jax.block_until_ready(getattr(linear, name)(log, basis=basis, **settings)),
        samples,
        flops=flops,
    )
