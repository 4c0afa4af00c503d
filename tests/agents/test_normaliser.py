import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose

import rljax
from rljax import Spec
from rljax.agents import A2C, DQN, IQN, PPO, PQN, REINFORCE, SAC, TD3
from rljax.agents.normaliser import Normaliser
from rljax.envs import Task
from rljax.networks import MLP
from rljax.spaces import Box, Discrete
from tests.toys import LINEAR, block_of, params_of

KEY = jax.random.key(0)
BOTH = {"normalise_obs": True, "normalise_rewards": True}


def test_the_acting_policy_keeps_the_normaliser():
    agent = DQN(network=LINEAR, normalise_obs=True, num_envs=2)
    state = agent.init(KEY, Spec(Box(shape=(1,)), Discrete(1))).replace(params=params_of([[1]]))
    block = block_of(obs=[[[95.0], [105.0]]], next_obs=[[[1e6], [1e6]]], reward=[[0, 0]])
    acting = agent.for_acting(agent.learn(state, KEY, block, 0)[0])
    assert_allclose(agent.values(acting, jnp.array([[105.0], [100], [1e9]])), [1, 0, 10])


def test_only_parts_of_unknown_scale_are_normalised():
    space = {
        "bits": Box(0, 1, binary=True),
        "bytes": Box(0, 255, (), np.uint8),
        "cell": Discrete(9),
        "real": Box(),
    }
    block = block_of(reward=[[0, 0]])._replace(obs=dict.fromkeys(space, jnp.array([[0, 4]])))
    normaliser = Normaliser.of(DQN(normalise_obs=True), Spec(space, Discrete(2))).add_obs(block)
    assert normaliser.obs(dict.fromkeys(space, 1)) == {"bits": 1, "bytes": 1, "cell": 1, "real": -0.5}
    assert not jax.tree.leaves(Normaliser.of(DQN(), Spec(space, Discrete(2))))


def test_the_reward_scale_follows_returns_across_blocks_but_not_episodes():
    normaliser = Normaliser.of(DQN(normalise_rewards=True, num_envs=1), Spec(Discrete(1), Discrete(1)))
    assert normaliser.add_rewards(block_of(reward=[[0]]), 0.5).reward_scale == 1
    normaliser = normaliser.add_rewards(block_of(reward=[[4], [2]], first=[[1], [0]]), 0.5)
    normaliser = normaliser.add_rewards(block_of(reward=[[-8], [3]], first=[[0], [1]]), 0.5)
    assert_allclose(normaliser.reward_scale, np.sqrt(np.mean(np.square([4, 4, -6, 3]))), rtol=1e-6)


class InUnits(Task):
    """Pays 5, -3 and 10 times `unit`, and observes the time in that unit. Actions make no difference."""

    unit: float = 1.0
    continuous: bool = False
    observation_space = Box(shape=(2,))

    @property
    def action_space(self):
        return Box(-1, 1, (1,)) if self.continuous else Discrete(2)

    def start(self, key):
        return 0

    def observe(self, state):
        return self.unit * jnp.array([100 + state, 7])

    def advance(self, key, state, action):
        return state + 1, self.unit * jnp.array([5, -3, 10])[state], state == 2


SMALL = {
    "network": MLP((8,), jnp.tanh),
    "num_envs": 4,
    "gamma": 0.5,
    "learning_rate": rljax.schedules.Linear(0.02, 0, 12_000),
}
REPLAYING = SMALL | {"learning_starts": 40, "batch_size": 16, "train_every": 4, "target_every": 20, "tau": 1}


@pytest.mark.slow_except("PPO", "SAC")
@pytest.mark.parametrize(
    "agent",
    [
        A2C(**SMALL, unroll=3),
        DQN(**REPLAYING),
        IQN(**REPLAYING, acting_fractions=4),
        PPO(**SMALL, unroll=6, minibatches=2),
        PQN(**SMALL, unroll=3, minibatches=2),
        REINFORCE(**SMALL, unroll=2),
        SAC(**REPLAYING, temperature=1e-6, learn_temperature=False),
        TD3(**REPLAYING),
    ],
    ids=lambda agent: type(agent).__name__,
)
def test_values_are_learnt_at_any_scale_and_returns_stay_the_environments(agent):
    agent = agent.replace(**BOTH)
    for unit in (1.0, 1e-3, 1e5):
        env = InUnits(unit, isinstance(agent, SAC | TD3), time_limit=3)
        run = rljax.train(0, agent, env, 12_000, reports=4)
        assert_allclose(run.metrics["episode_return"], 12 * unit, rtol=1e-4)
        assert_allclose(rljax.evaluate(0, run, episodes=2).returns, 12 * unit, rtol=1e-5)
        values = agent.values(run.policy.state, jax.vmap(env.observe)(jnp.arange(3)))
        assert_allclose(values / unit, [6, 2, 10], atol=0.15)


def test_a_rare_reward_stays_within_ten_units():
    normaliser = Normaliser.of(DQN(normalise_rewards=True, num_envs=1), Spec(Discrete(1), Discrete(1)))
    block = block_of(reward=np.append(np.zeros(9999), -7)[:, None])
    assert_allclose(normaliser.add_rewards(block, 0.9).reward_scale, 0.7)


def test_evaluation_uses_the_statistics_of_training_and_not_its_own():
    """The policy takes action 1 above the mean that it learnt, which is far below what it now sees."""
    agent, env = DQN(network=LINEAR, normalise_obs=True, learning_rate=0), InUnits(time_limit=3)
    state = agent.init(KEY, env.spec).replace(params=params_of([[0, 1], [0, 0]]))
    policy = rljax.train(0, agent, env, 30, state=state).policy
    assert rljax.collect(0, policy, env, steps=3, explore=False).action[::2, 0].tolist() == [0, 1]
    assert rljax.collect(0, policy, env.replace(unit=2.0), steps=3, explore=False).action.all()


@pytest.mark.slow
def test_reinforce_keeps_its_policy_still_until_its_episodes_end():
    agent, env = REINFORCE(**SMALL, **BOTH, unroll=1), InUnits(time_limit=3)
    counts = [
        rljax.train(0, agent, env, 4 * t, reports=1).state.normaliser.obs_moments[0].counts.sums
        for t in (2, 3, 5)
    ]
    assert counts == [0, 12, 12]
