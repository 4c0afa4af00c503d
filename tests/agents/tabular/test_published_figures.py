"""The textbook's tasks, against exact values. tests/test_reference.py has its simulated experiments."""

import numpy as np
import pytest

import rljax
from rljax import dp
from rljax.agents import QLearning

pytestmark = [pytest.mark.slow, pytest.mark.optimised]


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
