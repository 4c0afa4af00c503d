"""Sutton & Barto's experiments, against figures from independent simulations."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import rljax
from rljax import dp, envs
from rljax.agents import (
    DoubleQLearning,
    DynaQ,
    ExpectedSarsa,
    MonteCarloPrediction,
    QLearning,
    Sarsa,
    TDPrediction,
)

pytestmark = [pytest.mark.slow, pytest.mark.optimised]


def episodes(agent, env, seeds, steps, count, measure=None):
    """Every seed must finish all the episodes, or the slow ones would be missing from the mean."""
    env = envs.make(env)

    def train(seed):
        return rljax.train(seed, agent, env, steps, reports=1, by_episode=count, measure=measure).by_episode

    record = jax.device_get(jax.jit(jax.vmap(train))(np.arange(seeds)))
    assert np.isfinite(record["episode_length"]).all()
    return record


def assert_agrees(per_run, mean, stderr, their_runs):
    assert per_run.mean() == pytest.approx(mean, abs=4 * stderr * np.sqrt(1 + their_runs / len(per_run)))


def rms_error(agent, truth):
    def measure(state, _):
        return {"rms": jnp.sqrt(jnp.mean((agent.values(state, jnp.arange(len(truth))) - truth) ** 2))}

    return measure


@pytest.mark.parametrize(
    "off_policy",
    [{}, {"importance": "weighted"}, {"importance": "ordinary"}],
    ids=["on policy", "weighted", "ordinary"],
)
def test_a_blackjack_hand(off_policy):
    behaviour = {"behaviour": lambda _: jnp.array([0.5, 0.5])} if off_policy else {}
    agent = MonteCarloPrediction(gamma=1, policy=lambda obs: obs[0] < 20, **behaviour, **off_policy)
    env = envs.Blackjack(hand=(13, 2, True))

    def value(seed):
        return agent.values(rljax.train(seed, agent, env, 40_000, reports=1).state, (13, 2, 1))

    values = np.asarray(jax.jit(jax.vmap(value))(np.arange(100)), float)
    stderr = values.std() / 10
    assert stderr < 0.003
    assert values.mean() == pytest.approx(-0.27720419, abs=4 * stderr)


def test_td_on_the_short_random_walk():
    agent = TDPrediction(gamma=1, learning_rate=0.1, initial_value=0.5)
    record = episodes(agent, "RandomWalk", 1000, 1400, 100, rms_error(agent, np.arange(1, 6) / 6))
    assert_agrees(record["rms"][:, -1], 0.0555, 0.0007, 1000)


@pytest.mark.parametrize(
    ("n", "error", "stderr"), [(1, 0.4122, 0.0002), (4, 0.2655, 0.0016), (32, 0.5354, 0.0019)]
)
def test_n_step_td_on_the_long_random_walk(n, error, stderr):
    agent, env = (
        TDPrediction(gamma=1, learning_rate=0.4, n_step=n),
        envs.make("RandomWalk", states=19, left_reward=-1),
    )
    record = episodes(agent, env, 500, 2600, 10, rms_error(agent, np.arange(-9, 10) / 10))
    assert_agrees(record["rms"].mean(1), error, stderr, 1000)


@pytest.mark.parametrize(
    ("kind", "runs", "whole", "end"),
    [
        (Sarsa, 4000, (-27.68, 0.06), (-26.99, 0.11)),
        (QLearning, 4000, (-49.74, 0.06), (-50.01, 0.11)),
        (ExpectedSarsa, 1000, (-21.06, 0.03), (-20.88, 0.06)),
    ],
)
def test_cliff_walking(kind, runs, whole, end):
    agent = kind(gamma=1, learning_rate=0.5, epsilon=0.1)
    returns = episodes(agent, "CliffWalking", 1000, 24_000, 500)["episode_return"]
    assert_agrees(returns[:, 100:].mean(1), *whole, runs)
    assert_agrees(returns[:, 400:].mean(1), *end, runs)


@pytest.mark.parametrize(
    ("kind", "shares"),
    [
        (QLearning, {25: (0.933, 0.003), 100: (0.451, 0.005), 300: (0.117, 0.003)}),
        (DoubleQLearning, {25: (0.239, 0.004), 100: (0.091, 0.003), 300: (0.063, 0.002)}),
    ],
)
def test_maximisation_bias(kind, shares):
    record = episodes(kind(gamma=1, learning_rate=0.1, epsilon=0.1), "MaximisationBias", 10_000, 600, 300)
    for episode, share in shares.items():
        assert_agrees(record["episode_length"][:, episode - 1] == 2, *share, 10_000)


def test_sarsa_in_the_wind():
    record = episodes(Sarsa(gamma=1, learning_rate=0.5, epsilon=0.1), "WindyGridworld", 1000, 11_000, 170)
    assert_agrees(record["episode_length"].sum(1), 8216, 8, 1000)


@pytest.mark.parametrize(
    ("n", "steps", "early", "late"),
    [
        (0, 16_000, (249, 6), (26.2, 0.7)),
        (5, 9000, (26.4, 0.5), (16.80, 0.09)),
        (50, 9000, (17.05, 0.12), (16.99, 0.11)),
    ],
)
def test_the_dyna_maze(n, steps, early, late):
    agent = DynaQ(gamma=0.95, learning_rate=0.1, epsilon=0.1, planning_steps=n)
    lengths = episodes(agent, "DynaMaze", 200, steps, 30)["episode_length"]
    assert_agrees(lengths[:, 2:10].mean(1), *early, 200)
    assert_agrees(lengths[:, 20:].mean(1), *late, 200)


def test_the_tasks_have_their_published_values():
    for mdp, best in [
        (dp.problems.cliff_walking(), -13),
        (dp.problems.windy_gridworld(), -15),
        (dp.problems.dyna_maze(), 0.51334208),
    ]:
        assert mdp.start @ dp.solve(mdp).values == pytest.approx(best, abs=1e-6)
    for mdp, truth in [
        (dp.problems.random_walk(), np.arange(1, 6) / 6),
        (dp.problems.random_walk(19, -1), np.arange(-9, 10) / 10),
    ]:
        np.testing.assert_allclose(dp.evaluate_policy(mdp, np.full((len(truth), 2), 0.5)), truth, atol=1e-6)


@pytest.mark.parametrize(("name", "best"), [("FrozenLake-v1", 0.54202593), ("Taxi-v4", 6.32746431)])
def test_q_learning_with_its_defaults_nears_the_planner(name, best):
    results = rljax.sweep(QLearning(), name, seeds=16, steps=1e6, progress=False)
    mdp = dp.MDP.from_gymnasium(name, 0.99)
    values = [mdp.start @ dp.evaluate_policy(mdp, results.policy(seed)) for seed in range(16)]
    assert np.median(values) >= 0.99 * best
