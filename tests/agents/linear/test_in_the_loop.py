import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose

import rljax
from rljax import linear
from rljax.agents import TDC, LinearQLearning, LinearSarsa, LinearTD
from tests.compiled import made_inside_loops
from tests.toys import Settle

SWING = rljax.envs.InvertedPendulum()


def named(agent):
    return type(agent).__name__


@pytest.mark.slow
@pytest.mark.parametrize(
    "agent",
    [
        LinearSarsa(features=linear.Tiles(low=-1, high=1), lam=0.9, trace="replacing"),
        LinearQLearning(num_envs=2, unroll=2),
        LinearTD(features=linear.bases.pendulum(), lam=0.5),
        TDC(behaviour=lambda obs: jnp.array([0.2, 0.3, 0.5])),
    ],
    ids=named,
)
def test_the_contract(agent):
    rljax.testing.check_agent(agent, SWING)


@pytest.mark.slow_except("LinearSarsa", "TDC")
@pytest.mark.parametrize("kind", [LinearSarsa, LinearQLearning, LinearTD, TDC])
def test_a_time_out_bootstraps_from_the_state_reached_whatever_the_size_of_the_features(kind, compilations):
    def values(size, seed):
        agent = kind(features=size * np.array([[1, 0], [0.5, 1]]), gamma=0.9)
        return agent.values(rljax.train(seed, agent, Settle(time_limit=2), 200_000).state, [0, 1])

    assert_allclose(values(1e-3, 0), [9, 10], atol=0.05)
    compilations()
    assert_allclose(values(1e3, 1), [9, 10], atol=0.05)
    assert compilations() == 0


@pytest.mark.slow
@pytest.mark.optimised
def test_tile_coded_sarsa_drives_up_the_mountain():
    agent = LinearSarsa(features=linear.Tiles(), lam=0.9, trace="replacing", gamma=1, epsilon=0)
    results = rljax.sweep(agent, "MountainCar-v0", seeds=16, steps=100_000, progress=False)
    assert np.median(results.scores) >= -120


@pytest.mark.slow
def test_a_setting_of_the_features_may_be_vmapped():
    def weights(width):
        agent = LinearTD(features=linear.RadialBasis(3, width=width, low=-1, high=1))
        return rljax.train(0, agent, SWING, 200).state.weights

    together = jax.vmap(weights)(jnp.array([0.5, 2.0]))
    assert_allclose(together[1], weights(2.0), atol=1e-5)
    assert abs(together[0] - together[1]).max() > 0.01


@pytest.mark.slow
@pytest.mark.optimised
@pytest.mark.parametrize(
    ("agent", "batched"),
    [
        (LinearSarsa(lam=0.9, trace="replacing"), False),
        (LinearSarsa(), True),
        (LinearQLearning(), False),
        (TDC(lam=0.9), False),
    ],
    ids=named,
)
def test_a_step_does_not_touch_all_the_tiles(agent, batched):
    """Inside a loop, only an update in place may give an array as large as the weights."""
    agent = agent.replace(features=linear.Tiles(2, [6, 7918], low=-2, high=2))
    size = 2 * 7 * 7919

    def learnt(seed):
        return rljax.train(seed, agent, SWING, 100, reports=1).state

    program = jax.jit(jax.vmap(learnt) if batched else learnt)
    text = program.lower(np.arange(17) if batched else 0).compile().as_text()  # Too many to take turns.
    large = made_inside_loops(text, f"(?:17,)?(?:3,)?(?:{size}|{3 * size})")
    assert large
    assert [name for name in large if "scatter" not in name and "dynamic-update-slice" not in name] == []
