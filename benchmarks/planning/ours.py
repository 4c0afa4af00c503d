"""rljax's planners. A solve must read the whole model once for each improvement, which sets its limit."""

from typing import Any

import jax
import numpy as np

import rljax.experiment
from benchmarks.harness import Job
from benchmarks.planning import GAMMA, TOLERANCE, models, saved
from rljax import dp


def _reads(model: Any, solution: Any) -> float:
    return sum(leaf.nbytes for leaf in jax.tree.leaves(model)) * np.mean(solution.iterations)


def solve(solver: str, model: tuple[Any, ...]) -> Job:
    mdp = models.build(*model)

    def error(solution: Any) -> dict[str, float]:
        saved.save(mdp)
        np.save("exact.npy", dp.solve(mdp).values)
        return saved.error(solution.values)

    return Job(
        lambda: getattr(dp, solver)(mdp, TOLERANCE),
        facts=error,
        reads=lambda solution: _reads(mdp.dynamics.transitions, solution),
    )


def batch(spread: bool, *sizes: int) -> Job:
    """Building the models is part of the work. One of them fits the cache, so each need be read only once."""
    jax.config.update("jax_enable_x64", True)
    arrays = jax.device_put(models.batch(*sizes))

    def values(*model: Any) -> Any:
        return dp.solve(dp.MDP.from_dense(*model, GAMMA), TOLERANCE).values

    program = rljax.spread(values) if spread else jax.jit(jax.vmap(values))

    def error(values: Any) -> dict[str, float]:
        """Policy iteration in NumPy gives the exact values."""
        transitions, rewards = map(np.asarray, arrays)
        np.savez("model.npz", transitions, rewards)
        exact, (model, state) = np.asarray(values), np.indices(rewards.shape[:2])
        for _ in range(3):
            pair = model, state, (rewards + GAMMA * np.einsum("msat,mt->msa", transitions, exact)).argmax(-1)
            system = np.eye(sizes[1]) - GAMMA * transitions[pair]
            exact = np.linalg.solve(system, rewards[pair][..., None])[..., 0]
        np.save("exact.npy", exact)
        return saved.error(values)

    return Job(lambda: np.asarray(program(*arrays)), facts=error, reads=lambda _: arrays[0].nbytes)


def other(name: str, model: tuple[Any, ...]) -> Job:
    mdp, rng = models.build(*model), np.random.default_rng(0)
    policy = rng.dirichlet(np.ones(mdp.num_actions), mdp.num_states)
    state, action, next_state, _, reward, _ = mdp.to_rows()
    arguments = {
        "soft_value_iteration": (mdp, 0.1, TOLERANCE),
        "backward_induction": (mdp, 100),
        "evaluate_policy": (mdp, policy, TOLERANCE),
        "occupancy": (mdp, policy),
        "estimate": (state, action, reward, next_state),
    }.get(name, (mdp, TOLERANCE))
    settings = {"gamma": GAMMA} if name == "estimate" else {}
    return Job(lambda: jax.block_until_ready(getattr(dp, name)(*arguments, **settings)))


def build_and_solve(states: int) -> Job:
    """The caller's own arrays stay alive, and count towards the peak."""
    rng, shape = np.random.default_rng(0), (states, 4, 3)
    arrays = rng.integers(states, size=shape), rng.dirichlet(np.ones(3), shape[:2]), rng.random(shape[:2])
    return Job(lambda: dp.solve(dp.MDP.from_sparse(*arrays, GAMMA), TOLERANCE), states)
