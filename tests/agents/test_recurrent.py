import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose

import rljax
from rljax.agents import A2C, PPO, PQN
from rljax.networks import MLP
from tests.toys import Script, scrambled

KEY = jax.random.key(0)
TINY = {"network": MLP((4,), jnp.tanh), "memory_size": 3, "num_envs": 4, "unroll": 5, "learning_rate": 0}


@pytest.mark.slow
@pytest.mark.optimised
@pytest.mark.parametrize(
    "agent",
    [PPO(minibatches=4, unroll=32, learning_rate=3e-3), PQN(learning_rate=3e-3)],
    ids=["PPO", "PQN"],
)
def test_only_the_recurrent_form_recalls_a_bit_after_ten_steps(agent):
    """The answer pays +1 or -1, so an agent that guesses scores 0."""

    def median_score(memory_size):
        small = agent.replace(network=MLP((16,), jnp.tanh), memory_size=memory_size)
        env = rljax.envs.make("MemoryChain-bsuite", memory_length=10)
        return np.median(
            rljax.sweep(small, env, seeds=8, steps=100_000, eval_episodes=256, progress=False).scores
        )

    assert median_score(16) == 1
    assert abs(median_score(None)) < 0.15


def with_random_weights(agent, env):
    state = agent.init(KEY, rljax.envs.make(env).spec)
    return state.replace(params=scrambled(state.params, 0))


@pytest.mark.slow_except("3")
@pytest.mark.parametrize("limit", [3, 500])
def test_unchanged_weights_give_ratios_of_one_across_blocks_and_episodes(limit):
    agent = PPO(**TINY, minibatches=2, normalise_obs=True)
    env = rljax.envs.make("CartPole-v1", max_steps_in_episode=limit)
    run = rljax.train(0, agent, env, 400, state=with_random_weights(agent, env))
    assert run.metrics["episodes"].sum() > 8
    assert_allclose(run.metrics["approx_kl"], 0, atol=1e-9)


@pytest.mark.slow_except("PQN-3", "A2C-None")
@pytest.mark.parametrize("time_limit", [3, None])
@pytest.mark.parametrize(
    "agent",
    [PQN(**TINY, lam=0, minibatches=2, epsilon=0), A2C(**TINY, lam=0, standardise_values=False)],
    ids=["PQN", "A2C"],
)
def test_learning_sees_the_values_that_stepping_through_an_episode_gives(agent, time_limit):
    """Episodes of three steps, which time out or terminate, fall across blocks of five."""
    env = Script(jnp.arange(1.0, 5 if time_limit else 4), time_limit=time_limit)
    state, memory, values = with_random_weights(agent, env), agent.initial_memory(1), []
    for time in range(4):
        obs = jnp.full((1, 1), time, jnp.float32)
        values.append(agent.values(state, obs, memory=memory)[0])
        memory = agent.act(state, KEY, obs, 0, memory=memory).memory
    values = np.array(values) * [1, 1, 1, time_limit is not None]
    losses = (np.array([1, 2, 3]) + 0.99 * values[1:] - values[:3]) ** 2 / 2

    run = rljax.train(0, agent, env, 60, state=state)
    found = run.metrics["loss" if isinstance(agent, PQN) else "value_loss"]
    assert_allclose(found, np.tile(losses, 5).reshape(3, 5).mean(1), rtol=1e-4)


@pytest.mark.parametrize("kind", [PPO, PQN])
def test_misuse_is_refused(kind):
    with pytest.raises(ValueError, match="minibatches must divide num_envs = 4"):
        kind(**TINY, minibatches=5)
    agent = kind(**TINY, minibatches=1)
    with pytest.raises(ValueError, match=r"recurrent.*initial_memory"):
        agent.values(agent.init(KEY, Script(jnp.ones(2)).spec), jnp.zeros((2, 1)))
