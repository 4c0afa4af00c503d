import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose

import rljax
from rljax import dp, linear
from rljax.linear import pairs
from tests.toys import block_of

RNG = np.random.default_rng(0)
N = 300
HERE, THERE = RNG.normal(size=(2, N, 4))
ACTIONS, REWARDS, TERMINATED = RNG.choice(3, N, p=[0.8, 0.15, 0.05]), RNG.normal(size=N), RNG.random(N) < 0.1
LOG = HERE, ACTIONS, REWARDS, THERE, TERMINATED
CHANCES = RNG.dirichlet(np.ones(3), N)


def blocks(features, chances):
    return np.einsum("na,nk->nak", chances, features).reshape(len(features), -1)


def by_the_book(here, actions, rewards, there, terminated, chances, ridge=0.0):
    now, later = (
        blocks(here, np.eye(chances.shape[1])[actions]),
        blocks(there, chances) * ~terminated[:, None],
    )
    matrix = now.T @ (now - 0.9 * later) + ridge * np.eye(now.shape[1])
    return np.linalg.solve(matrix, now.T @ rewards).reshape(chances.shape[1], -1)


def test_lstdq_in_both_precisions(monkeypatch):
    expected = by_the_book(*LOG, CHANCES, ridge=2)
    assert_allclose(linear.lstdq(*LOG, next_actions=CHANCES, gamma=0.9, ridge=2), expected, rtol=1e-10)
    monkeypatch.setattr(pairs, "_KEPT_ENTRIES", 0)  # As for a log too large to keep its features.
    compiled = jax.jit(lambda *log: linear.lstdq(*log, next_actions=CHANCES, gamma=0.9, ridge=2))
    assert_allclose(compiled(*LOG), expected, atol=1e-5)
    assert np.isnan(compiled(HERE, np.r_[3, ACTIONS[1:]], *LOG[2:])).all()


def test_lstd_on_features_of_pairs_is_lstdq():
    basis = linear.PerAction("raw", 3)
    weights = linear.lstd((HERE, ACTIONS), REWARDS, (THERE, CHANCES), TERMINATED, basis=basis, gamma=0.9)
    assert_allclose(weights, by_the_book(*LOG, CHANCES).ravel(), rtol=1e-10)


def test_a_policy_may_be_a_function_or_greedy_for_some_weights():
    weights = RNG.normal(size=(3, 4))
    expected = by_the_book(*LOG, np.eye(3)[(THERE @ weights.T).argmax(1)])
    for policy in (lambda x: (weights @ x).argmax(), linear.GreedyPolicy("raw", weights)):
        assert_allclose(linear.lstdq(*LOG, policy=policy, gamma=0.9), expected, rtol=1e-10)


@pytest.mark.slow_except("20-*")
@pytest.mark.parametrize(
    ("states", "right", "first", "best", "iterations"),
    [
        (4, [1, 2], 8.1, 9.1, 3),
        (20, range(11, 21), 9.022624, 9.022624, 5),
        (50, [*range(1, 10), *range(26, 42)], 1.533288, 4.800190, 5),
    ],
)
def test_the_chain_walks(states, right, first, best, iterations):
    mdp = dp.problems.chain_walk(states)
    result = linear.lspi(mdp, basis=linear.bases.chain_walk(states), gamma=0.9, policy=[0] * states)
    assert (result.converged, result.cycled, result.iterations) == (True, False, iterations)
    going_right = 1 + np.flatnonzero(result.policy.action_values(range(states)).argmax(1))
    assert set(going_right.tolist()) ^ set(right) <= ({10, 41} if states == 50 else set())
    values = dp.evaluate_policy(mdp, result)
    assert_allclose([values[0], values.max()], [first, best], atol=1e-6)


def test_one_hot_lspi_is_policy_iteration_with_masks_ties_and_terminal_states():
    mdp = dp.problems.gambler(goal=12)
    result = linear.lspi(mdp, basis="one-hot", gamma=1)
    assert result.converged
    assert_allclose(result.policy.values(range(13), mdp.allowed)[[3, 6, 9]], [0.16, 0.4, 0.64], atol=1e-9)
    episodes = rljax.evaluate(0, result, mdp, episodes=2000)  # Raises if a masked action is taken.
    assert_allclose(episodes.returns.mean(), dp.solve(mdp).values[1:-1].mean(), atol=0.04)


def test_a_cycle_and_a_lack_of_iterations_are_told_apart():
    def policies(log, count):
        chances = np.full((8, 2), 0.5)
        for _ in range(count):
            chosen = (log[3] @ by_the_book(*log, chances).T).argmax(1)
            chances = np.eye(2)[chosen]
            yield tuple(chosen)

    outcomes = set()
    for seed in range(12):
        here, there, rewards = np.random.default_rng(seed).normal(size=(3, 8, 2))
        log = here, np.arange(8) % 2, rewards[:, 0], there, np.zeros(8, bool)
        seen, result = list(policies(log, 20)), linear.lspi(*log, gamma=0.9)
        assert (result.converged, result.cycled) == (seen[-1] == seen[-2], seen[-1] != seen[-2])
        assert len(result.history) == result.iterations < 20
        outcomes.add(bool(result.cycled))
    assert outcomes == {False, True}
    hurried = linear.lspi(*log, gamma=0.9, max_iterations=1)
    assert (hurried.converged, hurried.cycled, hurried.iterations) == (False, False, 1)


def test_a_policy_without_values_need_not_stop_the_iteration():
    """Without discounting, waiting costs 1 for ever, and leaving pays 1."""
    result = linear.lspi([1, 1], [0, 1], [-1, 1], [1, 1], [False, True], gamma=1, policy=lambda x: 0)
    assert result.converged
    assert_allclose(result.weights, [[0], [1]], atol=1e-9)


@pytest.mark.slow
@pytest.mark.optimised
def test_lspi_balances_the_pendulum_under_vmap():
    env, basis = rljax.envs.InvertedPendulum(), linear.bases.pendulum()
    logs = jax.vmap(lambda seed: rljax.collect(seed, "random", env, steps=8600))(np.arange(20))
    results = jax.jit(jax.vmap(lambda log: linear.lspi(log, basis=basis, gamma=0.95, num_actions=3)))(logs)
    lengths = jax.vmap(lambda result: rljax.evaluate(99, result, env, episodes=5).lengths)(results)
    assert lengths.mean() >= 2850
    alone = linear.lspi(jax.tree.map(lambda x: x[0], logs), basis=basis, gamma=0.95)
    assert alone.weights.dtype == np.float32
    assert_allclose(results.weights[0], alone.weights, atol=2e-3 * abs(alone.weights).max())
    assert [alone.policy(0, obs) for obs in ([0.3, 1], [-0.3, -1])] == [2, 0]
    with pytest.raises(ValueError, match="has 3 actions"):
        rljax.evaluate(0, alone, "ChainWalk")
    with pytest.raises(ValueError, match="batch of policies"):
        rljax.evaluate(0, results, env)


def test_a_greedy_policy_shares_ties_and_explores_only_when_asked():
    policy = linear.GreedyPolicy(lambda obs: 1, [[1], [1], [0]], epsilon=0.3)
    for explore, chances in [(True, [0.45, 0.45, 0.1]), (False, [0.5, 0.5, 0])]:
        block = rljax.collect(0, policy, "InvertedPendulum", steps=8000, num_envs=100, explore=explore)
        assert_allclose(np.bincount(block.action.ravel(), minlength=3) / 8000, chances, atol=0.02)
        assert_allclose(np.exp(block.log_prob), np.array(chances)[block.action], rtol=1e-5)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"actions": np.r_[ACTIONS[:5], -1, ACTIONS[6:]]}, "has -1 at row 5"),
        ({"actions": ACTIONS + 0.5}, "at row 0"),
        ({"num_actions": 2}, f"0 to 1, but has 2 at row {(ACTIONS == 2).argmax()}"),
        ({"next_allowed": np.zeros((N, 3), bool)}, f"no action at row {TERMINATED.argmin()}"),
        ({"policy": [0, 1]}, "A table needs states"),
        ({"width": 13}, "at most the number of raw features, 12"),
    ],
)
def test_bad_input_is_refused_with_its_row(changes, message):
    given = dict(zip(("features", "actions", "rewards", "next_features", "terminated"), LOG, strict=True))
    with pytest.raises(ValueError, match=message):
        linear.lspi(**given | changes, gamma=0.9)


def test_a_block_bootstraps_at_a_time_out_but_not_where_it_also_terminates():
    """A -> B pays 0, and B -> B pays 1 and times out. State 2 pays 1, and both ends at once."""
    steps = {"obs": [0, 1, 2], "next_obs": [1, 1, 1], "reward": [0, 1, 1], "first": [1, 0, 1]}
    block = block_of(**steps, truncated=[0, 1, 1], terminated=[0, 0, 1])
    settings = {"basis": linear.OneHot(3), "gamma": 0.9}
    for values in (
        linear.lspi(block, **settings).weights[0],
        linear.lstd(block, **settings),
        linear.brm(block, **settings),
        linear.sampled_linear_model(block, basis=linear.OneHot(3)).weights(gamma=0.9),
        dp.solve(dp.estimate(block, gamma=0.9)).values,
    ):
        assert_allclose(values, [9, 10, 1], rtol=1e-5)


def weights_by(solver, here, rewards, there, terminated):
    if solver is linear.lspi:
        return linear.lspi(here, [0, 0], rewards, there, terminated, gamma=0.9).weights[0]
    return solver(here, rewards, there, terminated, gamma=0.9)


@pytest.mark.parametrize("solver", [linear.lspi, linear.brm])
def test_an_end_states_features_and_a_singular_system_do_no_harm(solver):
    for end in ([5, 7], [np.nan, np.inf]):
        there = np.float64([[0, 1], end])
        assert_allclose(weights_by(solver, np.eye(2), [0, 1], there, [False, True]), [0.9, 1])
    for features, expected in [([1.0, 1.0], [5, 5]), ([1.0, 0.0], [10, 0])]:
        twice = np.array([features] * 2)
        assert_allclose(weights_by(solver, twice, [1, 1], twice, [False, False]), expected, atol=1e-8)
