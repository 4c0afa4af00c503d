"""Every way in gives the same model, and a malformed one is refused with the place at fault."""

import tracemalloc

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from rljax import dp
from rljax.dp import MDP, problems
from rljax.dp.tables import Rows

FOREST = np.array([[[0.1, 0.9, 0], [1, 0, 0]], [[0.1, 0, 0.9], [1, 0, 0]], [[0.1, 0, 0.9], [1, 0, 0]]])
REWARDS = np.array([[0, 0], [0, 1], [4, 2]])
ROWS = [(s, a, t, FOREST[s, a, t], REWARDS[s, a]) for s, a, t in np.argwhere(FOREST).tolist()]
MATRIX = sparse.csr_array(FOREST.reshape(6, 3))
PAIRS = np.array([5, 0, 3, 1, 4, 2])

FORMS = {
    "lists": lambda: MDP.from_dense(FOREST.tolist(), REWARDS.tolist(), 0.9),
    "rewards by transition": lambda: MDP.from_dense(
        FOREST, np.where(FOREST, REWARDS[..., None], np.nan), 0.9
    ),
    "padded": lambda: MDP.from_sparse(np.where(FOREST, np.arange(3.0), -1), FOREST, REWARDS, 0.9),
    "columns": lambda: MDP.from_rows(*zip(*ROWS[::-1], strict=True), gamma=0.9),
    "tuples": lambda: MDP.from_table(ROWS, 0.9),
    "frame": lambda: MDP.from_table(
        pd.DataFrame(ROWS, columns=["State", "Action", "Next State", "Probability", "Reward"]).iloc[
            ::-1, ::-1
        ],
        0.9,
    ),
    "matrix": lambda: MDP.from_scipy(MATRIX, REWARDS, 0.9),
    "matrices": lambda: MDP.from_scipy([sparse.csr_matrix(FOREST[:, a]) for a in (0, 1)], REWARDS, 0.9),
    "pairs": lambda: MDP.from_scipy(
        MATRIX[PAIRS], REWARDS.ravel()[PAIRS], 0.9, state=PAIRS // 2, action=PAIRS % 2
    ),
    "round trip": lambda: MDP.from_table(problems.forest().to_rows(), 0.9),
    "records": lambda: MDP.from_table(np.rec.fromrecords(ROWS, names=Rows._fields[:5]), 0.9),
    "nullable": lambda: MDP.from_table(pd.DataFrame(ROWS, columns=Rows._fields[:5]).convert_dtypes(), 0.9),
    "dense matrices": lambda: MDP.from_scipy(list(FOREST.swapaxes(0, 1)), REWARDS, 0.9),
    "changed": lambda: MDP.from_dense(FOREST, 0, 1).with_rewards(REWARDS).with_gamma(0.9),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_forest(form):
    mdp = FORMS[form]()
    assert (mdp.num_states, mdp.num_actions, mdp.dtype) == (3, 2, np.float64)
    np.testing.assert_allclose(dp.solve(mdp).values, [26.244, 29.484, 33.484], atol=1e-8)


def test_precision_follows_the_float_arrays():
    single = FOREST.astype("f")
    assert MDP.from_dense(single, REWARDS.tolist(), 0.9).dtype == np.float32
    assert MDP.from_dense(jnp.asarray(single), REWARDS, np.float64(0.9)).dtype == np.float32
    assert MDP.from_dense(single, REWARDS * 1.0, 0.9).dtype == np.float64
    assert isinstance(dp.solve(MDP.from_dense(single, REWARDS, 0.9)).values, jax.Array)


@pytest.mark.slow
def test_rounded_rows_are_taken_to_sum_to_one():
    tenths = MDP.from_dense(np.full((10, 1, 10), 0.1, "f"), np.ones(10), 0.999)
    thirds = MDP.from_dense(np.full((3, 1, 3), 0.333333), np.ones(3), 0.999)
    for mdp in (tenths, thirds):
        np.testing.assert_allclose(dp.solve(mdp).values, 1000, atol=1e-7)


def of_one_row(form, row):
    """A model in which every state has one action, with these chances of leading to each."""
    n, chances = len(row), np.tile(row, (len(row), 1))
    state, successor = np.indices((n, n))
    if form == "sparse":
        return MDP.from_sparse(successor[:, None], chances[:, None], 1, 0.9)
    if form == "rows":
        return MDP.from_rows(state.ravel(), 0, successor.ravel(), chances.ravel(), 1, gamma=0.9)
    return MDP.from_scipy(sparse.csr_array(chances), 1, 0.9)


@pytest.mark.parametrize("form", ["sparse", "rows", "matrix"])
def test_every_form_takes_rounded_rows_and_refuses_wrong_ones(form):
    np.testing.assert_allclose(of_one_row(form, np.full(10, 0.1, "f")).to_rows().probability, 0.1, rtol=1e-6)
    for row in ([0.5, 0.4], [1.5, -0.5], [np.nan, 1], [0.0, 0]):
        with pytest.raises(ValueError, match="of state 0, action 0"):
            of_one_row(form, row)


def test_the_model_does_not_change_with_its_arrays():
    transitions, rewards, start = FOREST.copy(), np.array([[0.0], [1], [4]]), np.eye(3)[0].copy()
    mdp = MDP.from_dense(transitions[:, :1], rewards, 0.9, start=start)
    before = jax.tree.map(np.array, mdp)
    transitions[:], rewards[:], start[:] = 7, 7, 7
    jax.tree.map(np.testing.assert_array_equal, mdp, before)


def test_repeated_successors_add_up():
    rows = MDP.from_gymnasium("frozenlake-v1", 0.9).to_rows()
    left = (rows.state == 0) & (rows.action == 0)
    np.testing.assert_allclose(
        np.bincount(rows.next_state[left], rows.probability[left]), [2 / 3, 0, 0, 0, 1 / 3]
    )
    mdp = MDP.from_sparse([[[0, 0, 1]], [[1, 1, 1]]], np.full((2, 1, 3), 1 / 3), [1, 0], 0.9)
    np.testing.assert_allclose(dp.solve(mdp).values, [1 / (1 - 0.6), 0], atol=1e-8)


@pytest.mark.parametrize(
    ("terminated", "expected"),
    [([False, True], [1, 0]), ([[0], [1]], [3.5, 5]), ([[[0, 1]], [[0, 0]]], [1, 10])],
    ids=["states", "pairs", "transitions"],
)
def test_termination(terminated, expected):
    mdp = MDP.from_dense([[[0, 1]], [[0, 1]]], [1, 5], 0.5, terminated=terminated)
    np.testing.assert_allclose(dp.solve(mdp).values, expected, atol=1e-8)


def test_masked_actions_may_hold_anything_and_are_never_taken():
    mdp = MDP.from_dense([[[0], [1], [np.nan]]], [[9, -2e9, np.inf]], 0.5, allowed=[[0, 1, 0]])
    solution = dp.solve(mdp)
    assert solution.policy == [1]
    np.testing.assert_allclose(solution.action_values, [[-np.inf, -4e9, -np.inf]])
    assert mdp.allowed.tolist() == [[False, True, False]]


def test_unlisted_pairs_are_masked_and_a_state_with_no_rows_is_terminal():
    mdp = MDP.from_table([(0, 1, 1, 1, 2, False), (1, 0, 2, 1, 3, True)], 0.5)
    assert mdp.allowed[:2].tolist() == [[False, True], [True, False]]
    assert mdp.start.tolist() == [0.5, 0.5, 0]
    np.testing.assert_allclose(dp.solve(mdp).values, [3.5, 3, 0])
    np.testing.assert_allclose(dp.evaluate_policy(mdp, [1, 0, -1]), [3.5, 3, 0])


def test_rows_carry_walls_and_ends():
    grid = problems.gridworld(["S.#", ".HG"], gamma=0.5)
    copy = MDP.from_rows(*grid.to_rows(), gamma=0.5)
    np.testing.assert_allclose(dp.solve(copy).values, [-2, -2, 0, -2, 0, 0], atol=1e-8)


def spoilt(row):
    transitions = FOREST.copy()
    transitions[2, 1] = row
    return lambda: MDP.from_dense(transitions, REWARDS, 0.9)


@pytest.mark.parametrize(
    ("make", "complaint"),
    [
        (spoilt([0.5, 0.4, 0]), "state 2, action 1 must sum to 1, but sum to 0.9"),
        (spoilt([1.5, -0.5, 0]), "state 2, action 1 is negative"),
        (spoilt([np.nan, 1, 0]), "state 2, action 1 is negative or NaN"),
        (spoilt([np.inf, 1, 0]), "state 2, action 1 must sum to 1"),
        (spoilt([0, 0, 0]), "state 2, action 1 .* mask it with allowed="),
        (lambda: MDP.from_dense(FOREST.swapaxes(0, 1), REWARDS, 0.9), r"\(2, 3, 3\).*\(3, 2, 3\) is due"),
        (lambda: MDP.from_dense(FOREST, REWARDS.T, 0.9), r"rewards .* \(3, 2\) .* but got \(2, 3\)"),
        (lambda: MDP.from_dense(FOREST, [0, np.nan, 0], 0.9), "reward of state 1, action 0 must be finite"),
        (lambda: MDP.from_dense(FOREST, [0, 0, -np.inf], 0.9), "state 2, action 0 .* allowed="),
        (lambda: MDP.from_dense(FOREST, REWARDS, 1.5), "gamma"),
        (lambda: MDP.from_dense([[[1], [1, 0]]], 0, 0.9), "different lengths"),
        (lambda: MDP.from_dense(MATRIX, REWARDS, 0.9), "from_scipy"),
        (lambda: MDP.from_dense(np.ones((0, 1, 0)), 0, 0.9), "from 1 to"),
        (
            lambda: MDP.from_dense(FOREST, 0, 0.9, allowed=[[1, 1], [0, 0], [1, 1]]),
            "State 1 allows no action",
        ),
        (lambda: MDP.from_dense(FOREST, 0, 0.9, terminated=[0, 2, 0]), "terminated must hold True or False"),
        (lambda: MDP.from_dense(FOREST, 0, 0.9, start=[0.5, 0.4, 0]), "start must sum to 1"),
        (lambda: MDP.from_dense(FOREST, 0, 0.9, start=3), "start must be below 3"),
        (lambda: MDP.from_dense(FOREST, 0, 0.9, start=2, terminated=[0, 0, 1]), "state 2, which is terminal"),
        (lambda: MDP.from_sparse([[[0], [1]]], [[[1], [1]]], 0, 0.9), "successor of state 0, action 1"),
        (lambda: MDP.from_sparse([[[0.5]]], [[[1]]], 0, 0.9), "successor of state 0, action 0"),
        (lambda: MDP.from_table([*ROWS, ROWS[-1]], 0.9), "state 2, action 1 .* listed twice"),
        (lambda: MDP.from_table([(0, 0, 1, 1, 0)], 0.9), "State 1 allows no action"),
        (lambda: MDP.from_table([(0, 0, 10**9, 1, 0)], 0.9), "State 1 is in no row"),
        (lambda: MDP.from_table([(0, -1, 0, 1, 0)], 0.9), "action must be a whole number .* row 0"),
        (lambda: MDP.from_table([("a", 0, 0, 1, 0)], 0.9), "must hold numbers"),
        (lambda: MDP.from_table({"state": [0], "next": [0]}, 0.9), "Did you mean 'next_state'"),
        (
            lambda: MDP.from_scipy(sparse.csr_array([[1.0], [0]]), [[0, 0]], 0.9),
            "state 0, action 1 .* allowed=",
        ),
        (lambda: MDP.from_scipy(MATRIX[:5], REWARDS, 0.9), r"\[S \* A, S\]"),
        (lambda: MDP.from_gymnasium("Blackjack-v1", 0.9), "no table P"),
        (lambda: problems.gridworld(["S.", ".x"]), "Row 1, column 1 of the grid is 'X'"),
        (lambda: problems.gridworld(["S.", "."]), "Row 1 of the grid has 1 cells"),
        (lambda: problems.gridworld([".CG"]), "exactly one start"),
        (lambda: dp.solve(FOREST), "must be an rljax.dp.MDP"),
        (lambda: dp.solve(problems.forest(), 0), "tolerance"),
        (lambda: dp.solve(problems.forest(), max_iterations=2.5), "max_iterations"),
        (lambda: dp.evaluate_policy(problems.forest(), [0, 2, 0]), "action 2 in state 1"),
        (lambda: dp.evaluate_policy(problems.forest(), [[1, 0], [0.5, 0.4], [1, 0]]), "sum to 1 in state 1"),
        (lambda: dp.evaluate_policy(problems.simple_growth(), [1] * 16), "state 0, where it is masked"),
        (
            lambda: dp.evaluate_policy(problems.simple_growth(), np.full((16, 6), 1 / 6)),
            "action 1 in state 0",
        ),
        (lambda: dp.evaluate_policy(problems.forest(), [0] * 3, method="exact"), "Unknown method"),
        (lambda: dp.bellman_optimality(problems.forest(), [0, np.nan, 0]), "not in state 1"),
    ],
)
def test_bad_input_is_refused_before_anything_compiles(make, complaint, compilations):
    with pytest.raises((ValueError, TypeError), match=complaint):
        make()
    assert compilations() == 0


def test_a_model_beyond_memory_is_refused():
    with pytest.raises(MemoryError, match="Make it smaller"):
        problems.slippery_grid(10**6)


def size(mdp):
    return sum(leaf.nbytes for leaf in jax.tree.leaves(mdp))


@pytest.mark.slow
@pytest.mark.optimised
def test_a_sparse_model_is_never_made_dense():
    tracemalloc.start()
    mdp = problems.random_mdp(10**5, 4, 3, dtype=np.float32)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert size(mdp) < 12e6
    assert peak < 50e6
    for solver in (dp.solve, dp.policy_iteration):
        assert jax.jit(solver).lower(mdp).compile().memory_analysis().temp_size_in_bytes < 50e6


def test_one_wide_state_does_not_inflate_the_rest():
    """State 0 leads anywhere. Every other pays 1 and leads back."""
    n = 10**5
    state, successor = np.r_[np.zeros(n - 1), 1:n], np.r_[1:n, np.zeros(n - 1)]
    mdp = MDP.from_rows(state, 0, successor, np.where(state, 1, 1 / (n - 1)), state > 0, gamma=0.5)
    assert size(mdp) < 40 * len(state)
    np.testing.assert_allclose(dp.solve(mdp).values[:2], [2 / 3, 4 / 3], atol=1e-8)


@pytest.mark.slow_except("3", "9")
@pytest.mark.parametrize("band", [1, 3, 9])
def test_long_models_against_scipy(band):
    """Narrow ones are eliminated, and the rest go to GMRES."""
    rng, n = np.random.default_rng(band), 2500
    successors = np.clip(np.arange(n)[:, None, None] + rng.integers(-band, band + 1, (n, 2, 4)), 0, n - 1)
    chances, rewards = rng.dirichlet(np.ones(4), (n, 2)), rng.random((n, 2))
    solution = dp.policy_iteration(MDP.from_sparse(successors, chances, rewards, 0.999))
    taken = np.arange(n), solution.policy
    chain = sparse.coo_array((chances[taken].ravel(), (np.arange(n).repeat(4), successors[taken].ravel())))
    exact = sparse.linalg.spsolve((sparse.eye_array(n) - 0.999 * chain).tocsc(), rewards[taken])
    np.testing.assert_allclose(solution.values, exact, atol=1e-7)
    np.testing.assert_allclose(
        (rewards + 0.999 * (chances * exact[successors]).sum(-1)).max(1), exact, atol=1e-7
    )
