"""Published problems, against values computed independently in float64."""

import gymnasium
import numpy as np
import pytest

from rljax import dp
from rljax.dp import MDP, problems

SOLVERS = [dp.solve, dp.value_iteration, dp.policy_iteration, dp.modified_policy_iteration]
every_solver = pytest.mark.parametrize("solver", SOLVERS, ids=lambda solver: solver.__name__)
every_evaluation = pytest.mark.parametrize("method", ["fastest", "direct", "iterative"])

OPTIMAL_5X5 = [
    [21.977485, 24.419428, 21.977485, 19.419428, 17.477485],
    [19.779737, 21.977485, 19.779737, 17.801763, 16.021587],
    [17.801763, 19.779737, 17.801763, 16.021587, 14.419428],
    [16.021587, 17.801763, 16.021587, 14.419428, 12.977485],
    [14.419428, 16.021587, 14.419428, 12.977485, 11.679737],
]
RANDOM_5X5 = [
    [3.308996, 8.789292, 4.427619, 5.322368, 1.492179],
    [1.521588, 2.992318, 2.250140, 1.907572, 0.547403],
    [0.050822, 0.738171, 0.673113, 0.358186, -0.403141],
    [-0.973592, -0.435495, -0.354882, -0.585605, -1.183075],
    [-1.857701, -1.345231, -1.229267, -1.422918, -1.975179],
]
OPTIMAL_4X4 = [[0, -1, -2, -3], [-1, -2, -3, -2], [-2, -3, -2, -1], [-3, -2, -1, 0]]
RANDOM_4X4 = [[0, -14, -20, -22], [-14, -18, -20, -20], [-20, -20, -18, -14], [-22, -20, -14, 0]]


def assert_close(actual, expected):
    np.testing.assert_allclose(actual, expected, rtol=0, atol=1e-6)


def certified(solver, mdp):
    solution = solver(mdp)
    assert solution.converged
    assert solution.error_bound <= 1e-8
    assert isinstance(solution.values, np.ndarray)
    assert solution.values.dtype == np.float64
    assert_close(solution.action_values.max(1), solution.values)
    return solution


def earned_by(policy, env, gamma):
    """Play the policy's distribution forwards through Gymnasium's own table."""
    table = env.unwrapped.P
    going, rewards = np.zeros((len(table), len(table))), np.zeros(len(table))
    for state, action in enumerate(policy):
        for chance, successor, reward, terminated in table[state][action]:
            going[state, successor] += gamma * chance * (not terminated)
            rewards[state] += chance * reward
    for _ in range(20):  # 2^20 steps.
        rewards, going = rewards + going @ rewards, going @ going
    return rewards


@every_solver
def test_gridworlds(solver):
    assert_close(certified(solver, problems.gridworld_5x5()).values, np.ravel(OPTIMAL_5X5))
    assert_close(certified(solver, problems.gridworld_4x4()).values, np.ravel(OPTIMAL_4X4))


@pytest.mark.slow_except("fastest")
@every_evaluation
def test_gridworlds_under_the_random_policy(method):
    for mdp, expected in [(problems.gridworld_5x5(), RANDOM_5X5), (problems.gridworld_4x4(), RANDOM_4X4)]:
        uniform = np.full((mdp.num_states, 4), 0.25)
        assert_close(dp.evaluate_policy(mdp, uniform, method=method), np.ravel(expected))


@pytest.mark.slow_except("solve")
@every_solver
def test_car_rental(solver):
    solution = certified(solver, problems.car_rental())
    corners = np.ravel_multi_index(([0, 10, 20, 0, 20], [0, 10, 0, 20, 20]), (21, 21))
    assert_close(solution.values[corners], [421.414063, 574.948324, 554.947706, 567.768509, 636.989607])
    assert (solution.policy[corners[2:4]] - 5).tolist() == [5, -4]


def test_car_rental_changes_its_policy_four_times_from_never_moving():
    solution = dp.policy_iteration(problems.car_rental(), initial_policy=[5] * 441, history=True)
    policies = solution.history.policies
    assert solution.iterations == len(policies) == len(np.unique(policies, axis=0)) == 5
    assert (policies[0] == 5).all()
    assert (policies[-1] == solution.policy).all()


@pytest.mark.slow_except("solve")
@every_solver
def test_gambler(solver):
    solution = certified(solver, problems.gambler())
    expected = {0: 0, 1: 0.00206562, 10: 0.04346350, 25: 0.16, 50: 0.4, 75: 0.64, 99: 0.96433297, 100: 0}
    assert_close(solution.values[list(expected)], list(expected.values()))
    for capital, stakes in {50: [50], 51: [1, 49], 64: [11, 14, 36]}.items():
        best = solution.action_values[capital] > solution.values[capital] - 1e-9
        assert np.flatnonzero(best).tolist() == stakes
        assert solution.policy[capital] == stakes[0]


@pytest.mark.slow_except("solve")
@every_solver
def test_forest_and_growth(solver):
    forest, growth = certified(solver, problems.forest()), certified(solver, problems.simple_growth())
    assert_close(forest.values, [26.244, 29.484, 33.484])
    assert forest.policy.tolist() == [0, 0, 0]
    assert_close(growth.values[[0, 15]], [19.017402, 23.277618])
    assert growth.policy.tolist() == [0, 0, 0, 0, 1, 1, 1, 2, 2, 3, 3, 4, 5, 5, 5, 5]


@pytest.mark.slow_except("FrozenLake-v1-*", "CliffWalking-v1-0.9-*-solve")
@every_solver
@pytest.mark.parametrize(
    ("name", "gamma", "expected"),
    [
        ("FrozenLake-v1", 0.99, 0.54202593),
        ("FrozenLake-v1", 1, 0.82352941),
        ("FrozenLake8x8-v1", 0.99, 0.41464036),
        ("FrozenLake8x8-v1", 1, 1),
        ("Taxi-v4", 0.99, 6.32746431),
        ("Taxi-v4", 1, 7.93),
        ("CliffWalking-v1", 0.9, -(1 - 0.9**13) / 0.1),
        ("CliffWalking-v1", 0.99, -12.24789770),
        ("CliffWalking-v1", 1, -13),
    ],
)
def test_toy_text(solver, name, gamma, expected):
    env = gymnasium.make(name)
    mdp = MDP.from_gymnasium(env, gamma)
    solution = certified(solver, mdp)
    assert_close(mdp.start @ solution.values, expected)
    assert_close(earned_by(solution.policy, env, gamma), solution.values)


@pytest.mark.slow_except("solve", "value_iteration")
@every_solver
def test_float32_covers_its_stall_and_claims_no_more(solver):
    # Termination, however unlikely, rules out the shortcut that a single state would allow.
    transitions = np.eye(2, dtype=np.float32)[:, None]
    for terminated in (None, [False, True]):
        mdp = MDP.from_dense(transitions, np.ones(2, np.float32), 0.999, terminated=terminated)
        solution = solver(mdp)
        assert solution.values.dtype == np.float32
        assert abs(float(solution.values[0]) - 1000) <= solution.error_bound < 5
        with pytest.raises(dp.ConvergenceError, match=r"float32 .* not the 1e-08 asked for"):
            solver(mdp, 1e-8)


@pytest.mark.slow
def test_float32_defaults_are_as_accurate_as_float32_allows():
    rows = problems.car_rental().to_rows()
    mdp = MDP.from_rows(*rows[:3], rows.probability.astype("f"), rows.reward.astype("f"), gamma=0.9)
    np.testing.assert_allclose(dp.solve(mdp).values[np.array([0, 440])], [421.414063, 636.989607], rtol=1e-5)


def test_a_drawn_grid_is_the_frozen_lake_or_the_cliff():
    lake = problems.gridworld(
        "SFFF\nFHFH\nFFFH\nHFFG", gamma=0.99, slip=2 / 3, step_reward=0, goal_reward=1, fall_reward=0
    )
    assert_close(lake.start @ dp.solve(lake).values, 0.54202593)
    cliff = problems.gridworld(["." * 12] * 3 + ["s c c c c c c c c c c g"], gamma=0.99)
    solution = dp.solve(cliff)
    assert_close(solution.values[36], -12.24789770)
    assert_close(solution.action_values[36, 1], -100 + 0.99 * -12.24789770)


def test_walls_block_a_move():
    maze = problems.gridworld(
        """
        .......#G
        ..#....#.
        S.#....#.
        ..#......
        .....#...
        .........
        """,
        gamma=0.95,
        step_reward=0,
        goal_reward=1,
    )
    assert_close(maze.start @ dp.solve(maze).values, 0.95**13)
