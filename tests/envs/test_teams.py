"""Several players who share one policy: a toy team, and SMAX."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import rljax
from rljax import agents
from rljax.networks import MLP
from rljax.spaces import Discrete
from tests.host.simulators import Recorder


class Trio(rljax.envs.Task):
    """Each of three sees its own number. The team earns 1 for each who names it, for two steps."""

    players = 3
    observation_space, action_space = Discrete(3), Discrete(3)

    def start(self, key):
        return 0

    def observe(self, time):
        return jnp.arange(3)

    def advance(self, key, time, action):
        return time + 1, (action == jnp.arange(3)).sum(), time == 1


def test_the_agent_sees_a_stream_for_each_player_while_steps_and_returns_count_once():
    rljax.testing.check_env(Trio(), steps=4)
    run = rljax.train(0, Recorder(num_envs=2, unroll=2), Trio(), 24, reports=1, by_episode=2)
    steps = jax.device_get(run.state["steps"])
    earned = (steps.action == steps.obs).reshape(12, 2, 3).sum(-1)
    assert_array_equal(steps.obs, np.tile(np.arange(3), (12, 2)))
    assert_array_equal(steps.reward, earned.repeat(3, 1))
    assert (run.steps, run.metrics["episodes"][0]) == (24, 12)
    assert_allclose(run.metrics["episode_return"][0], earned.sum() / 12)
    assert_array_equal(run.by_episode["episode_return"], earned[:2].sum(0))
    assert rljax.evaluate(0, lambda key, obs: obs, Trio(), episodes=5).returns.tolist() == [6] * 5


_SMALL = {"network": MLP(()), "num_envs": 4, "learning_rate": 0.05, "gamma": 0.5, "normalise_rewards": True}
TEAM_AGENTS = {
    "DQN": agents.DQN(
        **_SMALL | {"learning_rate": 0.01}, learning_starts=0, train_every=10, n_step=2, epsilon=0.5
    ),
    "PPO": agents.PPO(**_SMALL, unroll=10, minibatches=2, memory_size=2),
    "PQN": agents.PQN(**_SMALL | {"learning_rate": 0.01}, unroll=10, minibatches=2, epsilon=0.5),
    "REINFORCE": agents.REINFORCE(**_SMALL, unroll=2, max_episode_steps=2),
    "bonus": agents.WithBonus(agents.A2C(**_SMALL), agents.RND(train_every=10)),
}


@pytest.mark.slow_except("DQN")
@pytest.mark.parametrize("name", TEAM_AGENTS)
def test_a_team_learns_and_periods_count_the_environments_steps(name):
    run = rljax.train(0, TEAM_AGENTS[name], Trio(), 8000, reports=1)
    assert rljax.evaluate(0, run, episodes=2).returns.tolist() == [6, 6]
    assert name != "DQN" or run.metrics["updates"][0] == 800


def test_a_table_refuses_a_team():
    with pytest.raises(ValueError, match="cannot lead a team"):
        rljax.train(0, agents.QLearning(), Trio(), 10)


def test_smax_by_name():
    spec = rljax.envs.make("SMAX/3M").spec
    assert (spec.players, spec.observation_space.shape, spec.action_space, spec.masked) == (
        3,
        (75,),
        Discrete(8),
        True,
    )
    with pytest.raises(ValueError, match="Did you mean '2s3z'"):
        rljax.envs.make("smax/2s3x")


@pytest.mark.slow
def test_a_dead_ally_may_only_stop_and_the_battle_ends_with_the_last():
    rljax.testing.check_env("smax/3m", steps=120)
    steps = jax.device_get(rljax.collect(0, "random", "smax/3m", steps=480, num_envs=4))
    only_stops = (steps.next_allowed == (np.arange(8) == 4)).all(-1).reshape(-1, 4, 3)
    terminated = steps.terminated.reshape(-1, 4, 3)
    assert (only_stops.any(-1) & ~terminated.any(-1)).any()
    assert_array_equal(terminated, only_stops.all(-1, keepdims=True).repeat(3, -1))  # Random play never wins.
    assert terminated.any()
    assert not steps.next_obs[only_stops.reshape(-1, 12)].any()


@pytest.mark.slow
def test_a_battle_that_nobody_fights_times_out():
    env = rljax.envs.make("smax/3m", enemy_shoots=False, walls_cause_death=False)
    steps = jax.device_get(rljax.collect(0, lambda key, obs, allowed: 4, env, steps=102))
    assert (np.flatnonzero(steps.truncated[:, 0]).tolist(), steps.terminated.any()) == ([100], False)
    assert (steps.next_obs[100] != steps.obs[101]).any()
