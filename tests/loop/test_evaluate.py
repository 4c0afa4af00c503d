import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose

import rljax
from rljax.agents import DQN
from tests.toys import Arms, Loop, Script, ShortOrLong, Spy


def first_action(key, obs):
    return 0


@pytest.fixture(scope="module")
def run():
    return rljax.train(0, DQN(), "CartPole-v1", 2000)


@pytest.mark.parametrize("episodes", [1, 8, 4000])
def test_short_episodes_are_not_favoured(episodes):
    seeds = jnp.arange(4000 // episodes)
    played = jax.vmap(lambda seed: rljax.evaluate(seed, first_action, ShortOrLong(), episodes=episodes))(
        seeds
    )
    assert set(np.unique(played.returns)) == {1, 100}
    assert_allclose(played.returns.mean(), 50.5, atol=4 * 49.5 / np.sqrt(4000))


def test_every_spelling_of_a_key_gives_the_same_episodes_and_another_key_others():
    def played(key):
        lengths = rljax.evaluate(key, first_action, ShortOrLong(), episodes=32).lengths
        return lengths.tolist(), rljax.collect(
            key, first_action, ShortOrLong(), steps=32, num_envs=32
        ).obs.tolist()

    assert played(7) == played(jax.random.key(7)) == played(jax.random.PRNGKey(7))
    assert all(ours != theirs for ours, theirs in zip(played(7), played(8), strict=True))


def test_returns_are_undiscounted_sums():
    played = rljax.evaluate(0, first_action, Script(jnp.array([5, -3, 10])), episodes=2)
    assert (played.returns.tolist(), played.lengths.tolist()) == ([12, 12], [3, 3])


@pytest.mark.parametrize(
    ("limit", "cap", "length", "cut"),
    [(None, 1000, 1000, True), (None, None, 10_000, True), (20_000, None, 20_000, False)],
)
def test_an_endless_episode_is_cut_short_and_marked(limit, cap, length, cut):
    played = rljax.evaluate(0, first_action, Loop(time_limit=limit), episodes=1, max_steps=cap)
    assert (played.lengths.item(), played.cut_short.item()) == (length, cut)


def test_a_recurrent_policy_carries_its_memory():
    policy = rljax.train(0, Spy(), Loop(time_limit=3), 8).policy
    assert rljax.collect(0, policy, Loop(time_limit=3), steps=5).log_prob.ravel().tolist() == [0, 1, 2, 0, 1]
    with pytest.raises(ValueError, match="recurrent"):
        policy(0, 0)


def test_a_policy_is_small_and_takes_one_observation_or_a_batch(run):
    assert sum(np.size(leaf) for leaf in jax.tree.leaves(run.policy)) < 5000
    obs = np.random.default_rng(0).normal(size=(3, 5, 4))
    best = run.agent.action_values(run.state, obs).argmax(-1)
    assert (run.policy(0, obs) == best).all()
    assert (
        run.policy(0, obs[0, 0].tolist())
        == jax.jit(lambda policy: policy(0, obs[0, 0]))(run.policy)
        == best[0, 0]
    )


def test_concrete_arrays_may_be_closed_over_inside_jit():
    env = rljax.envs.Masked(Arms(jnp.zeros(2)), lambda obs: [False, True])
    run, obs, allowed, n = (
        rljax.train(0, DQN(), env, 10),
        jnp.array(0),
        jnp.array([False, True]),
        jnp.array(3),
    )

    @jax.jit
    def use(seed):
        return run.policy(seed, obs, allowed=allowed), rljax.evaluate(
            n, rljax.resume(run, 10), episodes=n
        ).lengths

    action, lengths = use(0)
    assert (action, lengths.tolist()) == (1, [1, 1, 1])


def test_a_run_stands_for_its_policy_and_environment(run):
    assert (rljax.evaluate(1, run).returns == rljax.evaluate(1, run.policy, "CartPole-v1").returns).all()
    assert rljax.evaluate(1, run, rljax.envs.make("CartPole-v1", max_steps_in_episode=3)).lengths.max() == 3


def test_collect_explores_and_evaluate_does_not():
    run = rljax.train(0, DQN(epsilon=1, learning_starts=0), Arms(jnp.array([0, 1])), 2000)
    block = rljax.collect(0, run, steps=2001, num_envs=4)
    assert block.reward.shape == (500, 4)
    assert_allclose(block.reward.mean(), 0.5, atol=0.05)
    assert rljax.evaluate(0, run).returns.mean() == 1
    assert rljax.evaluate(0, run, explore=True).returns.mean() < 0.7


def test_misfits_are_refused(run):
    with pytest.raises(TypeError, match="Pass env too"):
        rljax.evaluate(0, run.policy)
    with pytest.raises(ValueError, match="the environment needs"):
        rljax.evaluate(0, run, "Acrobot-v1")
    with pytest.raises(ValueError, match="must end in shape"):
        run.policy(0, [1, 2, 3])
    with pytest.raises(TypeError, match="must be integers"):
        rljax.evaluate(0, lambda key, obs: 0.7, "CartPole-v1")
    with pytest.raises(rljax.FaultError, match="out of range"):
        rljax.evaluate(0, lambda key, obs: 2, "CartPole-v1")
    policy = rljax.train(0, DQN(), Loop(), 10).policy
    for obs in (1, 0.5):
        with pytest.raises(ValueError, match=r"must lie in Discrete\(n=1\)"):
            policy(0, obs)
    with pytest.raises(ValueError, match="Pass allowed="):
        rljax.train(0, DQN(), rljax.envs.Masked(Loop(), lambda obs: [True]), 10).policy(0, 0)


def test_calling_a_policy_compiles_once(compilations):
    first, second = (rljax.train(seed, rljax.agents.QLearning(), "RandomWalk", 10).policy for seed in (0, 1))
    first(0, 1)
    compilations()
    second(1, 2)
    assert compilations() == 0
