import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import rljax
from rljax.agents import A2C, PPO, REINFORCE
from rljax.spaces import Discrete
from tests.toys import LINEAR, Echo, Settle, block_of, params_of, weights

KEY = jax.random.key(0)


@pytest.mark.parametrize("agent", [PPO(epochs=1, minibatches=1), A2C()], ids=["PPO", "A2C"])
def test_one_update_follows_the_loss_written_out_in_numpy(agent):
    agent = agent.replace(
        num_envs=1, unroll=4, network=LINEAR, optimizer=optax.sgd, learning_rate=0.1,
        gamma=0.9, lam=0.5, entropy_weight=0.3, value_weight=0.7, standardise_values=False,
        max_grad_norm=None,
    )  # fmt: skip
    logits, values = np.array([[0.5, -0.5], [0, 1]]), np.array([1.0, 2.0])
    cells, actions, old = np.array([0, 1, 0, 1]), np.array([0, 1, 1, 0]), np.log([0.4, 0.7, 0.5, 0.28])
    deltas = np.array(
        [3 + 0.9 * 2 - 1, -1 + 0.9 * 2 - 2, 0 + 0.9 * 2 - 1, 1 - 2]
    )  # Step 1 times out; 3 terminates.
    advantage = deltas + 0.45 * np.array([deltas[1], 0, deltas[3], 0])
    target, advantage = values[cells] + advantage, stats.zscore(advantage)

    def loss(theta):
        probs = np.exp(theta[:4].reshape(2, 2))
        probs = (probs / probs.sum(1, keepdims=True))[cells]
        ratio = probs[np.arange(4), actions] / np.exp(old)
        surrogate = np.minimum(ratio * advantage, ratio.clip(0.8, 1.2) * advantage)
        if isinstance(agent, A2C):
            surrogate = advantage * np.log(probs[np.arange(4), actions])
        return np.mean(
            -surrogate + 0.7 * (theta[4:][cells] - target) ** 2 / 2 - 0.3 * stats.entropy(probs, axis=1)
        )

    theta = np.append(logits, values)
    gradient = np.array([(loss(theta + d) - loss(theta - d)) / 2e-6 for d in 1e-6 * np.eye(6)])
    tables = {"actor": logits, "critic": values[:, None]}
    params = {name: params_of(table) for name, table in tables.items()}
    stream = {
        "obs": cells, "action": actions, "log_prob": old, "reward": [3, -1, 0, 1], "next_obs": [1, 1, 1, 0],
        "truncated": [0, 1, 0, 0], "terminated": [0, 0, 0, 1],
    }  # fmt: skip
    block = block_of(**{name: np.array(x)[:, None] for name, x in stream.items()})
    state, _ = agent.learn(
        agent.init(KEY, rljax.Spec(Discrete(2), Discrete(2))).replace(params=params), KEY, block, 0
    )
    found = np.append(*(weights(state.params[name]) for name in tables))
    assert_allclose(found, theta - 0.1 * gradient, atol=1e-5)


def test_a_block_of_one_step_still_teaches():
    agent = A2C(network=LINEAR, num_envs=1, unroll=1, optimizer=optax.sgd, standardise_values=False)
    state = agent.init(KEY, rljax.Spec(Discrete(1), Discrete(2)))
    learnt, _ = jax.jit(agent.learn)(state, KEY, block_of(reward=[[1]], action=[[1]]), 0)
    assert learnt.params["actor"]["head"]["bias"][1] > 0


def test_rescaling_the_critic_keeps_its_values_and_pools_the_moments():
    agent, targets = PPO(network=LINEAR), np.array([[100.0, 104, 90], [10, 30, 35]])
    state = agent.init(KEY, rljax.Spec(Discrete(3), Discrete(2)))
    state = state.replace(params=state.params | {"critic": params_of([[1], [-2], [3]])})
    before = agent.values(state, jnp.arange(3))
    for block in targets:
        scale, critic = state.value_scale.fit(jnp.array(block), state.params["critic"])
        state = state.replace(value_scale=scale, params=state.params | {"critic": critic})
    assert_allclose([scale.mean, scale.std], [targets.mean(), targets.std()], rtol=1e-6)
    assert_allclose(agent.values(state, jnp.arange(3)), before, atol=1e-4)


@pytest.mark.parametrize("reward", [1e-4, 1e4])
def test_the_critic_learns_values_of_any_size(reward):
    agent = PPO(gamma=0.9, num_envs=4, unroll=32)
    run = rljax.train(0, agent, Settle(time_limit=4, reward=reward), 20_000)
    assert_allclose(agent.values(run.state, jnp.arange(2)), [9 * reward, 10 * reward], rtol=0.02)


@pytest.mark.slow
def test_unchanged_weights_give_ratios_of_one():
    for env in ("Pendulum-v1", rljax.envs.Masked("Acrobot-v1", lambda obs: [obs[4] > 0, True, True])):
        run = rljax.train(0, PPO(learning_rate=0, num_envs=4, unroll=16), env, 128)
        assert_allclose(run.metrics["approx_kl"], 0, atol=1e-9)


@pytest.mark.parametrize("kind", [PPO, A2C, REINFORCE])
def test_the_log_probability_is_that_of_the_unclipped_action(kind):
    agent, spec = kind(network=LINEAR), Echo(time_limit=1).spec
    shapes = jax.eval_shape(lambda: agent.for_acting(agent.init(KEY, spec)))
    state = jax.tree.map(lambda leaf: np.zeros(leaf.shape, leaf.dtype), shapes)
    policy = rljax.Policy(agent, state, rljax.Clock.at(0), spec)
    block = rljax.collect(0, policy, Echo(), steps=200)
    drawn = np.asarray(block.action[..., 0])
    assert np.abs(drawn).max() > 2
    assert_allclose(block.reward, drawn.clip(-1, 1))
    assert_allclose(block.log_prob, stats.norm.logpdf(drawn), rtol=1e-5)
    assert np.abs(policy(0, np.zeros(200, int), explore=True)).max() == 1
