"""The stated bound holds, against exact rational arithmetic."""

import itertools

import jax
import numpy as np
import pytest

from rljax import dp
from rljax.dp import MDP
from tests.dp import oracle

SOLVERS = [dp.solve, dp.value_iteration, dp.policy_iteration, dp.modified_policy_iteration]
both_precisions = pytest.mark.parametrize("dtype", [np.float32, np.float64])


def attempt(solver, *arguments, **keywords):
    try:
        return solver(*arguments, **keywords)
    except dp.ConvergenceError as refusal:
        return refusal.solution


@pytest.mark.slow_except("sparse-True-float32")
@both_precisions
@pytest.mark.parametrize(("form", "ends"), [("dense", False), ("sparse", True)])
def test_discounted_errors_stay_within_the_bound(dtype, form, ends):
    rng = np.random.default_rng(0)
    for kind, gamma in itertools.product(oracle.KINDS, [0, 0.1, 0.5, 0.9, 0.99, 0.999]):
        arrays = oracle.random_arrays(rng, kind, gamma, dtype, ends=ends)
        mdp, exact = arrays.model(form, ends=ends), oracle.optimal_values(arrays)
        for solver in SOLVERS:
            finished = solver(mdp)
            loose = 10 * float(finished.error_bound) + 0.01 * float(abs(exact).max())
            rough, cut_short = solver(mdp, loose), attempt(solver, mdp, max_iterations=2)
            assert rough.error_bound <= loose
            for solution in (finished, rough, cut_short):
                assert oracle.error(solution.values, exact) <= solution.error_bound, (kind, gamma, solver)
            if dtype == np.float64:
                assert finished.error_bound <= 1e-8 * max(1, abs(arrays.rewards).max() / (1 - gamma))


@pytest.mark.slow
@both_precisions
def test_undiscounted_answers_are_proven_or_refused(dtype):
    rng, outcomes = np.random.default_rng(1), []
    for kind in oracle.KINDS * 12:
        arrays = oracle.random_arrays(rng, kind, 1, dtype)
        mdp, exact = arrays.model("sparse"), oracle.optimal_values(arrays)
        bounded = abs(exact).max() < oracle.UNBOUNDED
        for solver in SOLVERS:
            solution = attempt(solver, mdp, max_iterations=20_000)
            answered = solution is not None and bool(solution.converged)
            outcomes.append((bounded, answered))
            if solution is not None:
                assert oracle.error(solution.values, exact) <= float(solution.error_bound), (kind, solver)
            if answered:
                earned = oracle.policy_values(arrays, solution.policy)
                assert oracle.error(solution.values, earned) <= solution.error_bound < np.inf
    assert outcomes.count((False, True)) == 0 < outcomes.count((False, False))
    assert outcomes.count((True, False)) < 0.1 * outcomes.count((True, True))


@pytest.mark.slow
def test_ragged_models_and_stochastic_policies():
    rng = np.random.default_rng(2)
    for kind, gamma in [("mixing", 0.95), ("masked", 0.9), ("free loops", 1)]:
        arrays = oracle.random_arrays(rng, kind, gamma, states=12)
        arrays.transitions[:] = np.eye(12)[rng.integers(12, size=(12, 3))]
        arrays.transitions[[0, 5], [1, 2]] = rng.dirichlet(np.ones(12), 2)
        arrays.allowed[[0, 5], [1, 2]] = True
        policy = rng.random((12, 3)) * arrays.allowed
        policy /= policy.sum(1, keepdims=True)
        ragged = arrays.model("rows")
        assert len(ragged.dynamics.transitions.owners)
        solution = dp.solve(ragged)
        assert oracle.error(solution.values, oracle.optimal_values(arrays)) <= solution.error_bound <= 1e-8
        for mdp in (ragged, arrays.model("dense")):
            assert oracle.error(dp.evaluate_policy(mdp, policy), oracle.policy_values(arrays, policy)) <= 1e-8


@pytest.mark.slow_except("solve")
@pytest.mark.parametrize("solver", SOLVERS)
def test_known_traps(solver):
    """Each is a way in which planners go silently wrong."""

    def values(transitions, rewards, gamma):
        return solver(MDP.from_dense(transitions, rewards, gamma)).values

    np.testing.assert_allclose(values([[[1]]], [[1]], 0.999), [1000], rtol=1e-11)
    np.testing.assert_allclose(values([[[1]]], [[1]], 0.25), [4 / 3])
    np.testing.assert_allclose(values([[[0.5, 0.5]]] * 2, [0, 2], 0.9), [9, 11])
    np.testing.assert_allclose(values([[[0.25, 0.75]]] * 2, [[[4, 0]]] * 2, 0), [1, 1])
    np.testing.assert_allclose(values([[[1], [1]]], [[1, 1]], 0.9), [10])


def test_the_iteration_cap_does_not_pass_for_convergence():
    mdp = MDP.from_dense(np.eye(2)[:, None], [1, 0], 0.999)
    with pytest.raises(dp.ConvergenceError, match="After 250 iterations") as refusal:
        dp.value_iteration(mdp, max_iterations=250)
    traced = jax.jit(lambda mdp: dp.value_iteration(mdp, max_iterations=250))(mdp)
    for solution in (refusal.value.solution, traced):
        assert not solution.converged
        assert 300 < abs(solution.values[0] - 1000) <= solution.error_bound


@pytest.mark.parametrize(
    "solver",
    [
        lambda mdp: dp.modified_policy_iteration(mdp, sweeps=4, max_iterations=50),
        lambda mdp: dp.soft_value_iteration(mdp, 1, max_iterations=250),
        lambda mdp: dp.evaluate_policy(mdp, [0, 0], method="iterative", max_iterations=250),
    ],
    ids=["modified", "soft", "evaluation"],
)
def test_nor_does_the_cap_of_any_other_method_that_sweeps(solver):
    with pytest.raises(dp.ConvergenceError, match=r"After \d+ iterations") as refusal:
        solver(MDP.from_dense(np.eye(2)[:, None], [1, 0], 0.999))
    solution = refusal.value.solution
    assert not solution.converged
    assert 300 < abs(solution.values[0] - 1000) <= solution.error_bound


@pytest.mark.slow
def test_rounding_does_not_keep_a_cycle_swinging():
    cycle = np.roll(np.eye(7), 1, 1)[:, None]
    rewards = np.random.default_rng(0).normal(size=7)
    exact = np.linalg.solve(np.eye(7) - 0.9999 * cycle[:, 0], rewards + 1)
    for solver in SOLVERS:
        solution = solver(MDP.from_dense(cycle, rewards + 1, 0.9999, terminated=np.zeros((7, 1))))
        assert abs(solution.values - exact).max() <= solution.error_bound < 1e-5


def test_a_huge_penalty_that_is_never_paid_costs_no_accuracy():
    solution = dp.solve(MDP.from_dense([[[1], [1]]], [[1, -1e30]], 0.9), 1e-12)
    np.testing.assert_allclose(solution.values, [10], rtol=1e-13)


def test_values_beyond_the_precision_are_refused():
    with pytest.raises(dp.ConvergenceError, match="overflow float32"):
        dp.solve(MDP.from_dense(np.eye(2, dtype="f")[:, None], np.float32([3e38, -3e38]), 0.999))
    with pytest.raises(dp.ConvergenceError, match="float64"):
        dp.solve(MDP.from_dense(np.eye(2, dtype="f")[:, None], np.float32([1, 0]), 1 - 1e-9))


def test_history_follows_the_contraction():
    mdp = dp.problems.gridworld_5x5()
    solution = dp.value_iteration(mdp, 1e-3, history=True)
    residuals, bounds, values, policies = solution.history
    assert values[0].tolist() == mdp.rewards.max(1).tolist()
    assert len(residuals) == solution.iterations
    assert policies.shape == values.shape == (len(residuals), 25)
    assert bounds[-1] == solution.error_bound <= 1e-3 < bounds[-2]
    assert (residuals[1:] <= 0.9 * residuals[:-1] + 1e-12).all()
    np.testing.assert_allclose(abs(dp.bellman_optimality(mdp, values[3]) - values[3]).max(), residuals[3])

    padded = jax.jit(lambda mdp: dp.value_iteration(mdp, 1.0, max_iterations=99, history=True))(mdp)
    assert np.isfinite(padded.history.residuals).tolist() == [n < padded.iterations for n in range(99)]
    with pytest.raises(ValueError, match="needs max_iterations"):
        jax.jit(lambda mdp: dp.solve(mdp, history=True))(mdp)
    with pytest.raises(ValueError, match="passes the limit"):
        jax.jit(lambda mdp: dp.solve(mdp, history=True, max_iterations=1e8))(mdp)


def test_float32_keeps_small_values_beside_large_ones():
    mdp = MDP.from_dense(np.eye(2, dtype="f")[:, None], [0, 1], 0.9999)
    np.testing.assert_allclose(dp.evaluate_policy(mdp, [0, 0]), [0, 1e4], rtol=1e-3)
    with pytest.raises(dp.ConvergenceError, match="useful bound"):
        dp.evaluate_policy(mdp.with_gamma(1 - 1e-6), [0, 0])


@pytest.mark.slow_except("5")
@pytest.mark.parametrize("sweeps", [1, 2, 5])
def test_modified_policy_iteration_takes_the_sweeps_asked_for(sweeps):
    mdp = MDP.from_dense(np.eye(2)[:, None], [0, 1], 0.99)
    first = dp.modified_policy_iteration(mdp, 1, sweeps=sweeps, history=True).history.values[0, 1]
    assert first == pytest.approx((1 - 0.99 ** (1 + sweeps)) / 0.01)
