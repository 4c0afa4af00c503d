import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from numpy.testing import assert_allclose
from scipy import special

import rljax
from rljax import Clock, Spec
from rljax.agents import IQN
from rljax.agents.experience import Batch
from rljax.envs import Task
from rljax.networks import MLP
from rljax.schedules import Linear
from rljax.spaces import Box, Discrete
from tests.toys import LINEAR, assert_descends, in_numpy, linear, scrambled

KEY = jax.random.key(0)


def quantile(params, obs, fraction):
    def dense(name, x):
        return x @ params[name]["kernel"] + params[name]["bias"]

    embedding = np.maximum(dense("embedding", np.cos(np.pi * np.arange(64) * fraction)), 0)
    hidden = dense("hidden", obs * embedding)
    return linear(params, hidden * special.expit(hidden))


@pytest.mark.parametrize("double", [False, True])
def test_one_update_follows_the_loss_written_out_in_numpy(double):
    agent = IQN(
        network=LINEAR, optimizer=optax.sgd, learning_rate=0.01, fractions=2, target_fractions=3,
        acting_fractions=4, kappa=0.7, double=double,
    )  # fmt: skip
    state = agent.init(KEY, Spec(Box(shape=(3,)), Discrete(3), masked=True))
    state = state.replace(params=scrambled(state.params, 0), target_params=scrambled(state.params, 1))
    obs, next_obs = np.random.default_rng(0).normal(size=(2, 4, 3))
    batch = Batch(
        obs, np.array([0, 2, 1, 1]), np.array([1.0, -1, 0, 2]), np.array([0.9, 0.81, 0.9, 0.9]), next_obs,
        terminated=np.array([0, 0, 0, 1], bool), weight=np.array([1, 0.5, 0.2, 1]),
        next_allowed=np.array([[1, 1, 1], [1, 0, 1], [0, 1, 0], [0, 0, 0]], bool),
    )  # fmt: skip
    drawn = np.asarray(jax.random.uniform(KEY, (5, 4)), float)
    old = in_numpy(state.target_params)
    chooser, targets = in_numpy(state.params) if double else old, np.zeros((3, 4))
    for j, b in np.ndindex(3, 4):
        means = np.mean([quantile(chooser, next_obs[b], (k + 0.5) / 4) for k in range(4)], axis=0)
        best = np.where(batch.next_allowed[b], means, -np.inf).argmax()
        later = 0 if batch.terminated[b] else quantile(old, next_obs[b], drawn[2 + j, b])[best]
        targets[j, b] = batch.reward[b] + batch.discount[b] * later

    def loss(params):
        total = 0
        for i, b in np.ndindex(2, 4):
            deltas = targets[:, b] - quantile(params, obs[b], drawn[i, b])[batch.action[b]]
            total += batch.weight[b] * np.mean(
                abs(drawn[i, b] - (deltas < 0)) * special.huber(0.7, deltas) / 0.7
            )
        return total / 4

    update = jax.jit(agent._update)(state, KEY, batch, Clock.at(0))
    assert_allclose(update.metrics[0], loss(in_numpy(state.params)), rtol=1e-4)
    assert_allclose(2 * np.mean(batch.weight * update.errors), loss(in_numpy(state.params)), rtol=1e-4)
    assert_descends(state.params, update.params, loss, 0.01)


class Gamble(Task):
    """Action 0 pays 3 for sure, and action 1 an exponential amount with mean 4 but median 2.77."""

    observation_space = Discrete(1)
    action_space = Discrete(2)

    def start(self, key):
        return 0

    def advance(self, key, state, action):
        return 0, jnp.where(action, 4 * jax.random.exponential(key), 3), True


def test_it_learns_the_distribution_of_returns_and_acts_on_the_mean():
    agent = IQN(network=MLP((16,)), learning_rate=Linear(0.01, 0, 60_000), epsilon=1)
    run, fractions = rljax.train(0, agent, Gamble(), 60_000), np.array([0.1, 0.5, 0.9])
    expected = np.stack([np.full(3, 3), -4 * np.log1p(-fractions)], axis=1)
    assert_allclose(agent.quantiles(run.state, 0, fractions), expected, rtol=0.05, atol=0.1)
    assert run.policy(0, 0) == 1
    with pytest.raises(ValueError, match=r"each fraction must be in \[0, 1\]"):
        agent.quantiles(run.state, 0, [5, 50])
