"""γ = 1."""

import jax
import numpy as np
import pytest
from gymnasium.envs.toy_text.frozen_lake import generate_random_map

from rljax import dp
from rljax.dp import MDP, problems

SOLVERS = [dp.solve, dp.value_iteration, dp.policy_iteration, dp.modified_policy_iteration]
every_solver = pytest.mark.parametrize("solver", SOLVERS, ids=lambda solver: solver.__name__)
END = -1


def deterministic(*states):
    """Four states of two (successor, reward) actions. The rest end at once, so one program serves."""
    table = np.array([*states, *[[(END, 0)] * 2] * (4 - len(states))], float)
    successors = table[..., :1]
    return MDP.from_sparse(
        np.maximum(successors, 0), np.ones((4, 2, 1)), table[..., 1], 1, terminated=successors == END
    )


@every_solver
def test_a_chain_into_an_absorbing_state(solver):
    mdp = deterministic([(1, -1)] * 2, [(2, -1)] * 2, [(3, -1)] * 2, [(3, 0)] * 2)
    np.testing.assert_allclose(solver(mdp).values, [-3, -2, -1, 0], atol=1e-12)


@every_solver
@pytest.mark.parametrize(
    ("states", "complaint"),
    [
        ([[(0, 1), (0, 1)]], "state 0 is unbounded.*no policy gets"),
        ([[(END, 0)] * 2, [(1, -1), (1, -2)]], "state 1 is unbounded.*no policy gets"),
        ([[(END, 5), (0, 1e-6)]], "state 0 is unbounded.*loop for ever"),
        ([[(END, 0), (1, 2)], [(END, 0), (0, -1)]], "unbounded.*loop for ever"),
        ([[(END, -9), (1, 1)], [(END, -9), (0, -1)]], "undefined.*loop for ever"),
    ],
    ids=["gains", "loses", "gains slowly", "gains on balance", "swings"],
)
def test_values_that_do_not_exist_are_refused(solver, states, complaint):
    with pytest.raises(dp.ConvergenceError, match=complaint):
        solver(deterministic(*states))


@every_solver
def test_a_free_loop_holds_no_value_of_its_own(solver):
    """The first action ties with the best everywhere, and never ends."""
    mdp = deterministic([(0, 0), (1, 0)], [(0, 0), (2, 0)], [(1, 0), (END, 1)])
    solution = solver(mdp)
    np.testing.assert_allclose(solution.values, [1, 1, 1, 0], atol=1e-12)
    assert solution.policy[:3].tolist() == [1, 1, 1]
    assert dp.improve_policy(mdp, solution.values)[:3].tolist() == [1, 1, 1]


@every_solver
def test_staying_for_ever_beats_a_costly_end_but_not_a_free_one(solver):
    solution = solver(deterministic([(END, -1), (0, 0)], [(1, 0), (END, 0)], [(END, -9), (0, -2)]))
    np.testing.assert_allclose(solution.values, [0, 0, -2, 0], atol=1e-12)
    assert solution.policy[:3].tolist() == [1, 1, 1]


@every_solver
def test_a_cheap_loop_does_not_delay_a_dear_end(solver):
    solution = solver(deterministic([(0, -1e-6), (END, -100)]))
    assert solution.values[0] == pytest.approx(-100, abs=1e-9)
    assert solution.iterations < 10


@pytest.mark.slow
def test_policy_iteration_mends_a_first_policy_that_never_ends():
    solution = dp.policy_iteration(problems.gridworld_4x4(), initial_policy=[0] * 16)
    np.testing.assert_allclose(solution.values[:4], [0, -1, -2, -3], atol=1e-12)


def test_evaluating_a_policy_that_never_ends():
    mdp = deterministic([(0, 0), (END, 1)], [(1, -1), (0, 2)])
    np.testing.assert_allclose(dp.evaluate_policy(mdp, [0, 1, 0, 0]), [0, 2, 0, 0], atol=1e-12)
    with pytest.raises(dp.ConvergenceError, match="state 1 is unbounded"):
        dp.evaluate_policy(mdp, [0, 0, 0, 0])
    assert np.isnan(jax.jit(dp.evaluate_policy)(mdp, np.zeros(4, int))).all()


@pytest.mark.slow
def test_the_likeliest_step_forward_may_take_for_ever_to_arrive():
    """Action 0 advances more often, but falls back to the start: it needs about 10^13 steps."""
    state = np.arange(300)
    successors = np.stack([np.stack([state + 1, 0 * state], -1), np.stack([state + 1, state], -1)], 1)
    chances = np.broadcast_to([[0.9, 0.1], [0.5, 0.5]], successors.shape)
    solution = dp.solve(MDP.from_sparse(successors % 300, chances, -1, 1, terminated=successors == 300))
    assert solution.values[-100] == pytest.approx(-200, abs=1e-6)


@pytest.mark.slow
@pytest.mark.parametrize("absorbing", [False, True])
def test_a_long_random_walk_is_solved_outright(absorbing):
    """From i of n, a fair walk lasts i (n - i) steps."""
    n, state = 3000, np.arange(3001)
    edge = (state == 0) | (state == n)
    successors = np.where(edge[:, None], state[:, None], state[:, None] + [-1, 1])[:, None]
    mdp = MDP.from_sparse(
        successors, np.full(successors.shape, 0.5), ~edge * 1.0, 1, terminated=None if absorbing else edge
    )
    solution = dp.solve(mdp)
    assert abs(solution.values - state * (n - state)).max() <= solution.error_bound < 1
    assert solution.iterations < 20


@pytest.mark.slow
def test_a_larger_frozen_lake():
    lake = problems.gridworld(
        generate_random_map(16, p=0.9, seed=3),
        gamma=1,
        slip=2 / 3,
        step_reward=0,
        goal_reward=1,
        fall_reward=0,
    )
    solution, (state, action, successor, chance, reward, ends) = dp.solve(lake), lake.to_rows()
    taken = action == solution.policy[state]
    going = np.zeros((256, 256))
    np.add.at(going, (state[taken], successor[taken]), (chance * ~ends)[taken])
    earned = np.linalg.solve(np.eye(256) - going, np.bincount(state[taken], (chance * reward)[taken], 256))
    np.testing.assert_allclose(solution.values, earned, atol=1e-9)
    assert solution.error_bound < 1e-6


def test_under_a_transformation_the_flags_tell():
    fine, endless = deterministic([(0, 0), (END, 1)]), deterministic([(0, 1), (END, 1)])
    both = jax.jit(jax.vmap(dp.solve))(jax.tree.map(lambda *leaves: np.stack(leaves), fine, endless))
    assert both.converged.tolist() == [True, False]
    assert abs(both.values[0, 0] - 1) <= both.error_bound[0] < 1e-4
    assert both.error_bound[1] == np.inf


def test_a_traced_gamma_of_one_proves_nothing():
    mdp = problems.gridworld_4x4()
    both = jax.vmap(lambda gamma: dp.solve(mdp.with_gamma(gamma)))(np.array([0.5, 1]))
    assert both.converged.tolist() == [True, False]
    assert both.error_bound[1] == np.inf
    np.testing.assert_allclose(both.values[:, 3], [-1.75, -3], rtol=1e-6)


@pytest.mark.slow
@every_solver
def test_values_that_are_all_zero_can_be_proven(solver):
    rows = [
        (0, 0, 1, 1, -1e4, 0), (0, 1, 0, 1, 0, 0), (1, 0, 3, 1, -1, 0), (1, 1, 2, 1, 0, 0),
        (2, 0, 2, 100 / 101, 0, 0), (2, 0, 3, 1 / 101, 0, 0), (2, 1, 3, 1, 0, 0), (3, 0, 0, 0.5, -1e4, 1),
        (3, 0, 1, 0.5, -1e4, 0), (3, 1, 2, 0.5, 0, 0), (3, 1, 3, 0.5, 0, 1),
    ]  # fmt: skip
    solution = solver(MDP.from_table(rows, 1))
    assert abs(solution.values).max() <= solution.error_bound < 1e-12


def test_soft_values_end_in_an_absorbing_goal_with_one_action():
    mdp = MDP.from_dense([[[0, 1], [0, 1]]] * 2, [[-1, -2], [0, 0]], 1, allowed=[[1, 1], [1, 0]])
    np.testing.assert_allclose(dp.soft_value_iteration(mdp, 1).values, [np.logaddexp(-1, -2), 0], atol=1e-12)


def test_visits_beyond_the_precision_are_refused():
    """Against a drift of 0.7 to 0.3, the walk takes about 10^37 steps."""
    successors = np.clip(np.arange(100)[:, None, None] + [-1, 1], 0, 99)
    chances = np.broadcast_to([0.7, 0.3], successors.shape)
    with pytest.raises(dp.ConvergenceError, match="last too long"):
        dp.occupancy(MDP.from_sparse(successors, chances, 0, 1, terminated=np.arange(100) == 99), [0] * 100)
