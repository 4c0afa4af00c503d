"""What agents are given at the ends of episodes, through every adapter and way of resetting."""

import contextlib

import gymnasium
import jax
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.vector import SyncVectorEnv
from numpy.testing import assert_allclose, assert_array_equal

import rljax
from rljax import agents, host
from rljax.driving import blocks
from rljax.networks import MLP
from tests.host.simulators import WAYS, Recorder, counter, given, settle

every_way = pytest.mark.parametrize(
    "way", [pytest.param(way, marks=[pytest.mark.slow] * way.startswith("async")) for way in WAYS]
)


def train(agent, env, steps, **options):
    with contextlib.closing(env) if hasattr(env, "close") else contextlib.nullcontext():
        return host.train(0, agent, env, steps, progress=False, **options)


@every_way
def test_every_row_is_a_real_transition_with_its_true_successor(way):
    # The first copy terminates after 3 steps, the second times out after 5, and the third does both after 2.
    lengths, makers = np.array([3, 5, 2]), [counter(3, 9), counter(99, 5), counter(2, 2)]
    run = train(Recorder(num_envs=3), given(way, makers), 36, reports=1, by_episode=3)
    steps = jax.device_get(run.state["steps"])
    episode, time = np.divmod(np.arange(12)[:, None], lengths)
    last = time == lengths - 1

    assert_array_equal(steps.obs, np.stack([episode, time], -1))
    assert_array_equal(steps.next_obs, np.stack([episode, time + 1], -1))
    assert_array_equal(steps.reward, time + 1)
    assert_array_equal(steps.first, time == 0)
    assert_array_equal(steps.terminated, last & [True, False, True])
    assert_array_equal(steps.truncated, last & [False, True, True])
    assert_array_equal(steps.allowed, np.arange(3) != time[..., None] % 3)
    assert_array_equal(steps.next_allowed, np.arange(3) != (time[..., None] + 1) % 3)
    assert not (steps.action == time % 3).any()
    # The memory that the policy acted with, and the one that each block is replayed from.
    assert_array_equal(steps.log_prob, time)
    assert_array_equal(run.state["memory"][::3], time[::3])
    assert (run.steps, run.metrics["episodes"][0]) == (36, 4 + 2 + 6)
    assert_allclose(run.metrics["episode_return"][0], (4 * 6 + 2 * 15 + 6 * 3) / 12)
    assert_array_equal(run.by_episode["episode_return"], [6, 15, 3])


@every_way
def test_a_time_out_bootstraps_from_the_observation_before_the_reset(way):
    agent = agents.QLearning(gamma=0.9, learning_rate=1, num_envs=2)
    run = train(agent, given(way, [settle] * 2), 400)
    assert_allclose(agent.values(run.state, np.arange(2)), [9, 10], atol=0.01)


@pytest.mark.slow
@pytest.mark.parametrize("way", ["function", "wrapped NextStep"])
@pytest.mark.parametrize(
    "agent",
    [
        agents.Sarsa(gamma=0.9, learning_rate=0.3, lam=0.5, num_envs=2),
        agents.DQN(
            gamma=0.9, network=MLP(()), learning_rate=0.05, num_envs=2, n_step=3, learning_starts=8,
            train_every=1, target_every=20, buffer_size=64, batch_size=16,
        ),
        agents.PPO(gamma=0.9, network=MLP(()), learning_rate=0.03, num_envs=2, unroll=5, minibatches=1),
    ],
    ids=["traces", "n-step", "GAE"],
)  # fmt: skip
def test_nothing_leaks_from_one_episode_into_the_next(agent, way):
    run = train(agent, given(way, [settle] * 2), 4000)
    assert_allclose(agent.values(run.state, np.arange(2)), [9, 10], atol=0.2)


def test_a_call_that_only_resets_is_not_learnt_from_or_counted():
    env = given("wrapped NextStep", [counter(3, 9)])
    run = train(Recorder(num_envs=1), env, 9, reports=1)
    assert (env.calls, run.steps, run.metrics["episodes"][0]) == (3 + 1 + 3 + 1 + 3, 9, 3)


def test_copies_that_drift_far_apart_are_refused(monkeypatch):
    monkeypatch.setattr(blocks, "_MOST_WAITING", 20)
    with pytest.raises(rljax.FaultError, match="SameStep"):
        train(Recorder(num_envs=3), given("wrapped NextStep", [counter(1, 9), *[counter(99, 99)] * 2]), 900)


def test_the_reset_mode_is_this_instances_and_not_that_of_the_one_made_last():
    env = given("wrapped SameStep", [counter(3, 9)])
    SyncVectorEnv([counter(3, 9)], autoreset_mode="NextStep")
    steps = train(Recorder(num_envs=1), env, 9).state["steps"]
    assert_array_equal(steps.next_obs[:6, 0, 1], [1, 2, 3] * 2)


def test_gymnasiums_own_cartpole_vector_gives_unbroken_episodes():
    env = gymnasium.make_vec("CartPole-v1", 4)
    steps = jax.device_get(train(Recorder(4, 10, 200, actions=2), env, 800).state["steps"])
    going_on = ~steps.ended[:-1]
    assert steps.terminated.sum() > 20
    assert (steps.reward == 1).all()
    assert_array_equal(steps.first[1:], steps.ended[:-1])
    assert_array_equal(steps.next_obs[:-1][going_on], steps.obs[1:][going_on])
    assert abs(steps.obs[steps.first]).max() <= 0.05
    has_fallen = (abs(steps.next_obs[..., 2]) > np.radians(12)) | (abs(steps.next_obs[..., 0]) > 2.4)
    assert_array_equal(has_fallen, steps.terminated)


class ShortOrLong(gymnasium.Env):
    observation_space, action_space = spaces.Discrete(21), spaces.Discrete(1)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.left = self.np_random.choice([1, 20])
        return self.left, {}

    def step(self, action):
        self.left -= 1
        return self.left, 1, self.left == 0, False, {}


@pytest.mark.parametrize("way", ["one", "SameStep", "wrapped NextStep"])
def test_evaluation_does_not_favour_short_episodes(way):
    env = ShortOrLong if way == "one" else given(way, [ShortOrLong] * 32)
    played = host.evaluate(0, "random", env, episodes=250)
    assert set(played.returns.tolist()) == {1, 20}
    assert_array_equal(played.returns, played.lengths)
    assert (len(played.returns), played.cut_short.any()) == (250, False)
    assert abs(played.returns.mean() - 10.5) < 3 * 9.5 / 250**0.5


def test_an_endless_episode_is_cut_short():
    played = host.evaluate(0, "random", counter(999, 999), episodes=3, max_steps=4)
    assert (played.returns.tolist(), played.cut_short.tolist()) == ([10] * 3, [True] * 3)
