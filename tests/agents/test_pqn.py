import jax
import numpy as np
import optax
import pytest
from flax import linen as nn

import rljax
from rljax import Spec
from rljax.agents import PQN
from rljax.networks import MLP
from rljax.spaces import Box, Discrete
from tests.toys import assert_descends, block_of, in_numpy, linear, scrambled

KEY = jax.random.key(0)


def q(params, obs):
    dense, norm = params["torso"]["Dense_0"], params["torso"]["LayerNorm_0"]
    x = obs @ dense["kernel"] + dense["bias"]
    x = (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-6)
    return linear(params, np.tanh(x * norm["scale"] + norm["bias"]))


def test_one_update_follows_q_lambda_written_out_in_numpy():
    agent = PQN(
        num_envs=1, unroll=5, epochs=1, minibatches=1, network=MLP((4,), jax.nn.tanh), optimizer=optax.sgd,
        learning_rate=0.1, gamma=0.9, lam=0.5, max_grad_norm=None,
    )  # fmt: skip
    state = agent.init(KEY, Spec(Box(shape=(2,)), Discrete(2), masked=True))
    state = state.replace(params=scrambled(state.params, 0))
    obs, next_obs = np.random.default_rng(0).normal(size=(2, 5, 2))
    actions, rewards = np.array([0, 1, 1, 0, 1]), np.array([1.0, 2, 3, 4, 5])
    next_q = q(in_numpy(state.params), next_obs)
    next_allowed = np.ones((5, 2), bool)
    next_allowed[0, next_q[0].argmax()] = next_allowed[3] = False

    targets = np.zeros(5)  # Step 1 times out, step 3 terminates with no legal action, and the block cuts 4.
    targets[4], targets[3], targets[1] = 5 + 0.9 * next_q[4].max(), 4, 2 + 0.9 * next_q[1].max()
    targets[2] = 3 + 0.9 * (next_q[2].max() + targets[3]) / 2
    targets[0] = 1 + 0.9 * (next_q[0].min() + targets[1]) / 2

    stream = {
        "obs": obs, "action": actions, "reward": rewards, "next_obs": next_obs, "next_allowed": next_allowed,
        "truncated": [0, 1, 0, 0, 0], "terminated": [0, 0, 0, 1, 0],
    }  # fmt: skip
    block = block_of(**{name: np.array(x)[:, None] for name, x in stream.items()})
    learnt, _ = jax.jit(agent.learn)(state, KEY, block, 0)
    assert_descends(
        state.params, learnt.params, lambda p: np.mean((q(p, obs)[range(5), actions] - targets) ** 2) / 2, 0.1
    )


@pytest.mark.parametrize(
    ("settings", "env", "norms"),
    [
        ({}, "CartPole-v1", 2),
        ({}, "Breakout-MinAtar", 2),
        ({"network": MLP((8, 8, 8))}, "CartPole-v1", 3),
        ({"layer_norm": False}, "CartPole-v1", 0),
        ({"network": nn.Dense(8)}, "CartPole-v1", 0),
    ],
)
def test_built_in_torsos_get_layer_norm(settings, env, norms):
    spec = rljax.envs.make(env).spec
    torso = jax.eval_shape(lambda: PQN(**settings).init(KEY, spec)).params["torso"]
    assert sum(name.startswith("LayerNorm") for name in torso) == norms
