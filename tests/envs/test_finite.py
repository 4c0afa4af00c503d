import jax
import numpy as np
import pytest
from scipy import stats

import rljax
from rljax import dp
from rljax.dp import MDP, problems
from rljax.envs import from_mdp

COIN = MDP.from_dense([[[0.25, 0.75]]] * 2, [[[4, 0]]] * 2, 0.9, start=[0.2, 0.8])


@pytest.mark.slow_except("masked")
@pytest.mark.parametrize("mdp", [problems.gambler(), problems.forest()], ids=["masked", "endless"])
def test_it_follows_the_protocol(mdp):
    env = from_mdp(mdp, time_limit=20)
    rljax.testing.check_env(env)
    assert env.spec == rljax.Spec(*map(rljax.spaces.Discrete, mdp.rewards.shape), 20, mdp.num_states > 3)


def test_it_pays_the_drawn_transitions_reward_and_starts_as_told():
    block = rljax.collect(0, [0, 0], from_mdp(COIN, time_limit=1), steps=20_000)
    assert (block.reward == 4 * (block.next_obs == 0)).all()
    assert block.truncated.all()
    assert not block.terminated.any()
    assert np.mean(block.next_obs) == pytest.approx(0.75, abs=0.015)
    assert np.mean(block.obs) == pytest.approx(0.8, abs=0.015)


def test_a_wide_state_is_sampled_in_proportion():
    chances = np.arange(1, 51) / np.arange(1, 51).sum()
    rows = [(0, 0, 1 + n, chance, 0) for n, chance in enumerate(chances)] + [
        (1 + n, 0, 0, 1, 0) for n in range(50)
    ]
    block = rljax.collect(0, [0] * 51, from_mdp(MDP.from_table(rows, 0.9, start=0), 1), steps=100_000)
    assert stats.chisquare(np.bincount(np.ravel(block.next_obs))[1:], 100_000 * chances).pvalue > 1e-3


@pytest.mark.slow
def test_a_planners_policy_earns_its_exact_score():
    mdp = MDP.from_gymnasium("FrozenLake-v1", 1)
    for solution in (dp.solve(mdp), dp.soft_value_iteration(mdp.with_gamma(0.99), 0.002)):
        exact = mdp.start @ dp.evaluate_policy(mdp, solution, horizon=100)
        returns = rljax.evaluate(0, solution, from_mdp(mdp, time_limit=100), episodes=20_000).returns
        assert exact > 0.3
        assert returns.mean() == pytest.approx(exact, abs=4 * 0.5 / np.sqrt(20_000))


def test_an_agent_learns_the_model_and_is_scored_exactly():
    mdp = problems.gridworld_4x4(gamma=0.9)
    run = rljax.train(0, rljax.agents.DQN(gamma=0.9), from_mdp(mdp, time_limit=50), steps=20_000)
    distance = np.array([[0, 1, 2, 3], [1, 2, 3, 2], [2, 3, 2, 1], [3, 2, 1, 0]]).ravel()
    for policy in (run, run.policy):
        np.testing.assert_allclose(dp.evaluate_policy(mdp, policy), -(1 - 0.9**distance) / 0.1, atol=1e-7)
    with pytest.raises(ValueError, match="16 states and 4 actions"):
        dp.evaluate_policy(problems.forest(), run)


@pytest.mark.slow
def test_a_policy_gradient_agent_is_scored_within_the_masks():
    mdp = problems.gambler(10)
    run = rljax.train(0, rljax.agents.PPO(num_envs=4, unroll=16), mdp, steps=64)
    returns = rljax.evaluate(1, run, episodes=20_000).returns
    assert returns.mean() == pytest.approx(mdp.start @ dp.evaluate_policy(mdp, run), abs=0.015)


def test_a_traced_model_is_sampled_too():
    def share_won(win):
        mdp = problems.gambler(2, win)
        return rljax.evaluate(0, [1, 1, 1], from_mdp(mdp), episodes=10_000).returns.mean()

    np.testing.assert_allclose(jax.vmap(share_won)(np.array([0, 0.3, 1])), [0, 0.3, 1], atol=0.02)


def test_a_table_that_does_not_fit_is_refused():
    with pytest.raises(ValueError, match=r"policy must have shape \[S\] = \(2,\)"):
        rljax.evaluate(0, [0, 0, 0], COIN)
    with pytest.raises(ValueError, match="needs discrete spaces"):
        rljax.evaluate(0, [0, 1], "CartPole-v1")
    with pytest.raises(rljax.FaultError, match="masked"):
        rljax.evaluate(0, [0] * 11, problems.gambler(10))


def test_a_chance_below_float32s_resolution_is_kept():
    mdp = MDP.from_dense([[[1 - 2e-8, 2e-8]], [[1e-12, 1 - 1e-12]]], 0, 0.9)
    assert from_mdp(mdp).tables.moves.thresholds[::2].tolist() == [round(2**32 * (1 - 2e-8)), 0]
