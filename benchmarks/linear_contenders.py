"""One measurement of a batch solver, in a fresh process. `linear.py` calls this."""

import json
import resource
import sys
import time
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

import rljax
from rljax import linear

GAMMA, ACTIONS, ITERATIONS = 0.95, 3, 20
CENTRES = np.stack(np.meshgrid([-np.pi / 4, 0, np.pi / 4], [-1, 0, 1], indexing="ij")).reshape(2, -1, 1)


def numpy_features(obs: np.ndarray) -> np.ndarray:
    """Return [10, n]: with the samples last, every operation runs along a long contiguous axis."""
    angle, speed = np.ascontiguousarray(obs.T)
    centres, features = CENTRES.astype(obs.dtype), np.ones((10, len(obs)), obs.dtype)
    np.exp(-0.5 * ((angle - centres[0]) ** 2 + (speed - centres[1]) ** 2), out=features[1:])
    return features


def numpy_lspi(obs: Any, action: Any, reward: Any, next_obs: Any, terminated: Any) -> tuple[np.ndarray, int]:
    """LSPI with no loop over samples. What no policy changes is computed once."""
    each = np.arange(ACTIONS)[:, None]
    here, there = numpy_features(obs), numpy_features(next_obs) * ~terminated
    pairs = ((action == each)[:, None] * here).reshape(-1, len(obs))
    own, target = pairs @ pairs.T, pairs @ reward
    chances = np.full((ACTIONS, len(obs)), 1 / ACTIONS, obs.dtype)
    for iteration in range(1, ITERATIONS + 1):  # noqa: B007
        onward = pairs @ (chances[:, None] * there).reshape(-1, len(obs)).T
        weights = np.linalg.solve(own - GAMMA * onward, target).reshape(ACTIONS, -1)
        q = weights @ there
        best = (q == q.max(0)).astype(obs.dtype)
        chances, before = best / best.sum(0), chances
        if np.array_equal(chances, before):
            break
    return weights, iteration


def best_of_three(work: Callable[[], Any]) -> tuple[Any, float, float]:
    """Return the result, the first call's seconds, and the best of three more."""
    seconds = []
    for _ in range(4):
        start = time.perf_counter()
        result = jax.block_until_ready(work())
        seconds.append(time.perf_counter() - start)
    return result, seconds[0], min(seconds[1:])


def lspi(contender: str, dtype: str, logs: str, samples: str) -> dict[str, float]:
    env, basis = rljax.envs.InvertedPendulum(), linear.bases.pendulum()
    block = jax.vmap(lambda seed: rljax.collect(seed, "random", env, steps=int(samples)))(
        np.arange(int(logs))
    )
    columns = [
        np.asarray(x)[:, :, 0]
        for x in (block.obs, block.action, block.reward, block.next_obs, block.terminated)
    ]
    columns = [x.astype(dtype) if x.dtype.kind == "f" else x for x in columns]

    def solve(*log: Any) -> tuple[Any, Any]:
        result = linear.lspi(*log, basis=basis, gamma=GAMMA, num_actions=ACTIONS, max_iterations=ITERATIONS)
        return result.weights, result.iterations

    def one_by_one(solver: Callable[..., Any]) -> Any:
        return tuple(map(np.array, zip(*map(solver, *columns), strict=True)))

    batched = jax.jit(jax.vmap(solve))
    spread = rljax.spread(solve)
    work = {
        "spread": lambda: spread(*columns),
        "vmap": lambda: batched(*columns),
        "numpy": lambda: one_by_one(numpy_lspi),
    }[contender]
    with jax.enable_x64(dtype == "float64"):
        (weights, iterations), first, seconds = best_of_three(work)
    weights, columns = np.asarray(weights), [x.astype(float) if x.dtype.kind == "f" else x for x in columns]
    exact = one_by_one(numpy_lspi)[0]

    def play(weights: Any) -> Any:
        return rljax.evaluate(
            2**20, linear.GreedyPolicy(linear.bases.pendulum(), weights), env, episodes=10
        ).lengths.mean()

    return {
        "seconds": seconds,
        "compile_seconds": first - seconds,
        "iterations": float(np.asarray(iterations).mean()),
        "error": float(np.median(abs(weights - exact).max((1, 2)) / abs(exact).max((1, 2)))),
        "steps": float(jax.vmap(play)(weights.astype(np.float32)).mean()),
    }


def lstd(samples: str, size: str) -> dict[str, float]:
    """Estimate the random policy's values on the pendulum, with a constant and Gaussians at random places."""
    centres = np.random.default_rng(0).uniform([-1.6, -6], [1.6, 6], (int(size) - 1, 2))
    basis = linear.RadialBasis(centres=centres, width=[0.15, 0.5])
    log = rljax.collect(0, "random", "InvertedPendulum", steps=int(samples), num_envs=1000)
    start = time.perf_counter()
    weights = linear.lstd(log, basis=basis, gamma=GAMMA)
    seconds = time.perf_counter() - start
    # The log's own returns are an independent estimate of the value at the start.
    returns = rljax.ops.discounted_returns(
        log.reward[:300], log.terminated[:300], log.truncated[:300], gamma=GAMMA
    )
    first = np.asarray(log.first[:200])
    return {
        "seconds": seconds,
        "peak_bytes": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        * (1 if sys.platform == "darwin" else 1024),
        "value": float((basis.matrix(log.obs[:200][first]) @ weights).mean()),
        "return": float(returns[:200][first].mean()),
    }


def tiles(tiles: str, steps: str, lam: str) -> dict[str, float]:
    features = linear.Tiles(tiles=int(tiles))
    agent = rljax.agents.LinearSarsa(features=features, lam=json.loads(lam))
    run, _, seconds = best_of_three(lambda: rljax.train(0, agent, "MountainCar-v0", int(steps)))
    return {"seconds": seconds, "weights": run.state.weights.size}


if __name__ == "__main__":
    print(json.dumps({"lspi": lspi, "lstd": lstd, "tiles": tiles}[sys.argv[1]](*sys.argv[2:])))
