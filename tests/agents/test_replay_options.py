"""Double, dueling, n-step and prioritised learning."""

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from numpy.testing import assert_allclose

import rljax
from rljax import Spec
from rljax.agents import DQN, experience
from rljax.envs import Task
from rljax.schedules import Linear
from rljax.spaces import Discrete
from tests.toys import LINEAR, Settle, block_of, head, params_of

KEY = jax.random.key(0)
STEPWISE = DQN(
    network=LINEAR, optimizer=optax.sgd, learning_rate=1, gamma=0.9, num_envs=1, train_every=1,
    learning_starts=0, batch_size=1, buffer_size=10,
)  # fmt: skip


@pytest.mark.parametrize(
    ("double", "next_allowed", "target"), [(False, [1, 1], 4.5), (True, [1, 1], 2.7), (True, [1, 0], 4.5)]
)
def test_double_q_chooses_online_and_values_by_the_target(double, next_allowed, target):
    agent = STEPWISE.replace(double=double)
    state = agent.init(KEY, Spec(Discrete(2), Discrete(2), masked=True))
    state = state.replace(params=params_of([[0, 0], [1, 2]]), target_params=params_of([[0, 0], [5, 3]]))
    block = block_of(reward=[[0]], next_obs=[[1]], next_allowed=np.array([[next_allowed]], bool))
    assert_allclose(agent.learn(state, KEY, block, 0)[0].params["head"]["bias"], [target, 0], rtol=1e-6)


@pytest.mark.parametrize("double", [False, True])
def test_a_terminal_state_needs_no_legal_action(double):
    agent = STEPWISE.replace(double=double)
    state = agent.init(KEY, Spec(Discrete(1), Discrete(2), masked=True)).replace(params=params_of([[0, 0]]))
    block = block_of(reward=[[1]], terminated=[[True]], next_allowed=[[[False, False]]])
    assert agent.learn(state, KEY, block, 0)[0].params["head"]["bias"].tolist() == [1, 0]


def windows(agent, block):
    """Every stored step's window, as its target if each state's value is its number."""
    state = agent.init(KEY, Spec(Discrete(99), Discrete(1)))
    for t in range(len(block.reward)):
        state = agent._store(state, jax.tree.map(lambda x, t=t: x[t : t + 1], block))
    slots = jnp.arange(state.replay.size)
    batch = experience.read(state.replay, slots, gamma=0.5, n_step=agent.n_step)
    return batch.obs, batch.reward + batch.discount * np.where(batch.terminated, 0, batch.next_obs)


@pytest.mark.parametrize(
    ("ending", "target"),
    [
        ({"truncated": [[0], [1], [0]]}, 4),
        ({"terminated": [[0], [1], [0]]}, 2),
        ({"first": [[0], [0], [1]]}, 4),  # A new run has reset the environment under an old state.
        ({}, 1 + 1 + 25 + 5),
    ],
)
def test_a_window_ends_with_its_episode(ending, target):
    block = block_of(reward=[[1], [2], [100]], next_obs=[[7], [8], [40]], **ending)
    assert windows(STEPWISE.replace(n_step=3), block)[1][0] == target


def test_windows_match_a_plain_loop_after_the_ring_has_wrapped():
    rng, (steps, envs) = np.random.default_rng(0), (12, 3)
    reward, next_obs = rng.normal(size=(steps, envs)), rng.integers(99, size=(steps, envs))
    terminated, truncated = rng.random((2, steps, envs)) < 0.15
    numbers = np.arange(steps * envs).reshape(steps, envs)
    block = block_of(
        obs=numbers, reward=reward, next_obs=next_obs, terminated=terminated, truncated=truncated
    )

    def expected(t, env, left=4):
        stops = left == 1 or t == steps - 1 or truncated[t, env]
        later = 0 if terminated[t, env] else next_obs[t, env] if stops else expected(t + 1, env, left - 1)
        return reward[t, env] + 0.5 * later

    held, targets = windows(STEPWISE.replace(n_step=4, num_envs=envs, buffer_size=23), block)
    assert sorted(held.tolist()) == list(range(13, 36))
    assert_allclose(targets, [expected(*divmod(number, envs)) for number in held.tolist()], atol=1e-5)


def test_windows_keep_to_their_environment_when_a_later_run_has_fewer():
    agent = STEPWISE.replace(n_step=2, buffer_size=20)
    state = agent.init(KEY, Spec(Discrete(1), Discrete(1)))
    for rewards in ([[1, 2, 3], [10, 20, 30]], [[100], [200], [400]]):
        state = agent._store(state, block_of(reward=rewards, first=np.indices(np.shape(rewards))[0] == 0))
    batch = experience.read(state.replay, jnp.arange(9), gamma=1, n_step=2)
    assert batch.reward.tolist() == [11, 22, 33, 10, 20, 30, 300, 600, 400]


def test_a_window_ends_with_the_mask_of_its_last_step():
    agent = STEPWISE.replace(n_step=2)
    block = block_of(reward=[[0], [0]], next_allowed=[[[True, False]], [[False, True]]])
    state = agent._store(agent.init(KEY, Spec(Discrete(1), Discrete(2), masked=True)), block)
    assert experience.read(state.replay, jnp.arange(1), gamma=1, n_step=2).next_allowed.tolist() == [[0, 1]]


def test_priorities_follow_errors_and_new_steps_get_the_highest():
    agent = STEPWISE.replace(
        prioritised=True, priority_exponent=0.5, learning_rate=0, batch_size=64, unroll=2
    )
    state = agent.init(KEY, Spec(Discrete(1), Discrete(1))).replace(params=params_of([[1]]))
    block = block_of(reward=[[5], [-8]], terminated=[[True], [True]])
    state, _ = agent.learn(state, KEY, block, 0)
    assert_allclose(state.priorities.levels[-1][0, :5], [2, 3, 0, 0, 0], rtol=1e-5)
    assert_allclose(agent._store(state, block).priorities.levels[-1][0, :5], [2, 3, 3, 3, 0], rtol=1e-5)


class Lottery(Task):
    """Pays 10 one time in ten."""

    observation_space = Discrete(1)
    action_space = Discrete(1)

    def start(self, key):
        return 0

    def advance(self, key, state, action):
        return 0, 10 * jax.random.bernoulli(key, 0.1), True


def test_importance_weights_undo_the_bias_of_priorities():
    """Drawn by |error| and not weighted, Q settles where 0.1 (10 - Q)² = 0.9 Q², which is 2.5."""
    agent = DQN(
        network=LINEAR, learning_rate=Linear(0.02, 0, 40_000), prioritised=True, priority_exponent=1,
        learning_starts=0, buffer_size=2000,
    )  # fmt: skip
    for beta, value in [(1, 1), (0, 2.5)]:
        run = rljax.train(0, agent.replace(importance_exponent=beta), Lottery(), 40_000)
        assert_allclose(head(run.state.params), value, atol=0.2)


@pytest.mark.slow
def test_all_the_options_together_find_the_true_values():
    agent = DQN(
        network=LINEAR, gamma=0.9, learning_rate=Linear(0.1, 0, 20_000), learning_starts=0, target_every=40,
        double=True, dueling=True, n_step=3, prioritised=True, normalise_rewards=True,
    )  # fmt: skip
    run = rljax.train(0, agent, Settle(time_limit=2), 20_000)
    assert_allclose(agent.values(run.state, jnp.arange(2)), [9, 10], atol=0.02)
