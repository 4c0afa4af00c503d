"""The operators, finite horizons, entropy, average reward and occupancy, against NumPy."""

import itertools

import numpy as np
import pytest
from scipy.special import logsumexp, softmax

from rljax import dp
from rljax.dp import MDP, problems
from tests.dp import oracle

ARRAYS = oracle.random_arrays(np.random.default_rng(3), "masked", 0.9)
GOING = np.where(ARRAYS.terminated, 0, ARRAYS.transitions)
REWARDS = np.where(ARRAYS.allowed, (ARRAYS.transitions * ARRAYS.rewards).sum(-1), -np.inf)
POLICY = softmax(np.where(ARRAYS.allowed, np.random.default_rng(4).normal(size=(7, 3)), -np.inf), 1)
VALUES = np.random.default_rng(5).normal(size=7)
every_form = pytest.mark.parametrize("form", ["dense", "rows"])


def look_ahead(values, gamma=0.9):
    return REWARDS + gamma * GOING @ values


def expected(q):
    return (POLICY * np.where(ARRAYS.allowed, q, 0)).sum(1)


@every_form
def test_operators(form):
    mdp, q, actions = ARRAYS.model(form), look_ahead(VALUES), POLICY.argmax(1)
    unmasked = np.where(ARRAYS.allowed, q, 1e9)
    for actual, wanted in [
        (dp.action_values(mdp, VALUES.tolist()), q),
        (dp.bellman_optimality(mdp, VALUES), q.max(1)),
        (dp.bellman_expectation(mdp, VALUES, POLICY), expected(q)),
        (dp.bellman_expectation(mdp, VALUES, actions), q[np.arange(7), actions]),
        (dp.bellman_optimality_q(mdp, unmasked), look_ahead(q.max(1))),
        (dp.bellman_expectation_q(mdp, q, POLICY), look_ahead(expected(q))),
        (dp.improve_policy(mdp, VALUES), q.argmax(1)),
    ]:
        np.testing.assert_allclose(actual, wanted, rtol=1e-12)


def test_improvement_keeps_the_current_action_where_it_ties():
    mdp = MDP.from_dense([[[1], [1], [1]]], [[0.1 + 0.2, 0.3, 0.2]], 0.9)
    assert [int(dp.improve_policy(mdp, [3], [action])[0]) for action in range(3)] == [0, 1, 0]


def test_backward_induction():
    loop = dp.backward_induction(MDP.from_dense([[[1]]], [1], 1), 3)
    assert loop.values[:, 0].tolist() == [3, 2, 1, 0]
    plan, values = dp.backward_induction(ARRAYS.model(), 5, final_values=VALUES), VALUES
    for step in reversed(range(5)):
        assert (plan.policy[step] == look_ahead(values).argmax(1)).all()
        values = look_ahead(values).max(1)
        assert abs(plan.values[step] - values).max() <= plan.error_bound < 1e-12
    assert dp.backward_induction(ARRAYS.model(), 0).policy.shape == (0, 7)
    with pytest.raises(dp.ConvergenceError, match="overflow"):
        dp.backward_induction(MDP.from_dense([[[1]]], [1e308], 1), 3)
    with pytest.raises(ValueError, match="passes the limit"):
        dp.backward_induction(ARRAYS.model(), 1e9)


def test_a_policy_over_a_finite_horizon():
    values = np.zeros(7)
    for _ in range(4):
        values = expected(look_ahead(values))
    np.testing.assert_allclose(dp.evaluate_policy(ARRAYS.model(), POLICY, horizon=4), values)


@pytest.mark.slow_except("0.9-rows")
@every_form
@pytest.mark.parametrize("gamma", [0.9, 1])
def test_soft_value_iteration(form, gamma):
    values, arrays = np.zeros(7), ARRAYS._replace(gamma=gamma, rewards=ARRAYS.rewards - 3)
    for _ in range(5000):
        values = 0.5 * logsumexp((look_ahead(values, gamma) - 3) / 0.5, 1)
    solution = dp.soft_value_iteration(arrays.model(form), 0.5)
    assert abs(solution.values - values).max() <= solution.error_bound <= 1e-8
    np.testing.assert_allclose(solution.policy, softmax(look_ahead(values, gamma) / 0.5, 1), atol=1e-7)


@pytest.mark.slow
def test_soft_values_at_the_extremes():
    twins = MDP.from_dense([[[1], [1]]], [[1000, 1000]], 0.5)
    for temperature in (1e-9, 1, 1e6):
        solution = dp.soft_value_iteration(twins, temperature)
        assert abs(solution.values[0] - 2 * (1000 + temperature * np.log(2))) <= solution.error_bound < 1e-6
    cold = dp.soft_value_iteration(problems.gridworld_4x4(), 1e-3)
    np.testing.assert_allclose(cold.values[:3], [0, -1, -2], atol=1e-9)
    with pytest.raises(dp.ConvergenceError):  # Wandering earns about log 4 a step, and costs 1.
        dp.soft_value_iteration(problems.gridworld_4x4(), 2)


@pytest.mark.slow_except("rows")
@every_form
def test_the_gain_is_the_best_of_all_policies(form):
    """An episode that ends starts again, so every policy has one recurrent class."""
    arrays = ARRAYS._replace(terminated=ARRAYS.terminated | (np.arange(7) > 2))
    going = np.where(arrays.terminated, 0, arrays.transitions)
    continuing = going + (1 - going.sum(-1, keepdims=True)) / 7

    def gain(policy):
        lazy = (np.eye(7) + continuing[np.arange(7), policy]) / 2
        return (np.linalg.matrix_power(lazy, 2**10) @ REWARDS[np.arange(7), policy])[0]

    best = max(map(gain, itertools.product(*map(np.flatnonzero, ARRAYS.allowed))))
    solution = dp.relative_value_iteration(arrays.model(form))
    assert abs(solution.gain - best) <= solution.error_bound <= 1e-8
    assert gain(solution.policy) == pytest.approx(best)
    backed_up = (REWARDS + continuing @ solution.bias).max(1)
    np.testing.assert_allclose(backed_up, solution.gain + solution.bias, atol=1e-7)


def test_the_gain_of_a_periodic_model():
    solution = dp.relative_value_iteration(MDP.from_dense([[[0, 1]], [[1, 0]]], [0, 2], 0.5))
    np.testing.assert_allclose([solution.gain, *solution.bias], [1, 0, 1], atol=1e-8)


def test_the_iteration_cap_does_not_pass_for_a_gain():
    sticky = MDP.from_dense([[[0.999, 0.001]], [[0.001, 0.999]]], [0, 2], 0.5)
    with pytest.raises(dp.ConvergenceError, match="After 5 iterations") as refusal:
        dp.relative_value_iteration(sticky, max_iterations=5)
    assert abs(refusal.value.solution.gain - 1) <= refusal.value.solution.error_bound > 0.9


def test_gains_that_differ_are_refused_at_once():
    with pytest.raises(dp.ConvergenceError, match="state 1 earns less per step than state 0") as refusal:
        dp.relative_value_iteration(MDP.from_dense([[[1, 0]], [[0, 1]]], [2, 0], 0.5))
    assert refusal.value.solution.iterations < 100


def test_a_dear_way_to_a_better_gain_is_not_taken_for_two_gains():
    mdp = MDP.from_dense([[[1, 0], [0, 1]], [[0, 1], [0, 1]]], [[0.9, -100], [1, 1]], 0.5)
    solution = dp.relative_value_iteration(mdp)
    assert solution.gain == pytest.approx(1)
    assert solution.policy[0] == 1


@every_form
def test_occupancy(form):
    mdp, chain = ARRAYS.model(form), np.einsum("sa,sat->st", POLICY, GOING)
    visits = dp.occupancy(mdp, POLICY)
    np.testing.assert_allclose(visits, np.linalg.solve(np.eye(7) - 0.9 * chain.T, np.full(7, 1 / 7)))
    assert visits @ expected(REWARDS) == pytest.approx(dp.evaluate_policy(mdp, POLICY).mean())
    from_two = np.linalg.inv(np.eye(7) - 0.9 * chain)[2]
    shares = dp.occupancy(mdp, POLICY, start=2, normalise=True)
    np.testing.assert_allclose(shares, from_two / from_two.sum(), atol=1e-14)


def test_occupancy_without_discounting():
    visits = dp.occupancy(problems.gridworld_4x4(), np.full((16, 4), 0.25), start=3)
    assert visits.sum() == pytest.approx(22)
    traps = MDP.from_dense([[[0.5, 0.5, 0]], [[0, 1, 0]], [[0, 0, 1]]], 0, 1, start=0)
    assert dp.occupancy(traps, [0, 0, 0]).tolist() == [2, np.inf, 0]
    with pytest.raises(dp.ConvergenceError, match="state 1 is visited for ever"):
        dp.occupancy(traps, [0, 0, 0], normalise=True)
