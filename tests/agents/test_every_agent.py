"""What holds for all the deep agents with discrete actions."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from gymnax import wrappers
from numpy.testing import assert_allclose

import rljax
from rljax.agents import A2C, DQN, IQN, PPO, PQN, REINFORCE, descent
from rljax.envs import Masked
from rljax.networks import MLP, Branches, ConvNet
from rljax.schedules import Linear
from tests.toys import LINEAR, Arms, Cards, GymnaxSettle, Loop, OldInheritedStep, OldOwnStep, Settle, Signpost

QUICK = {"network": LINEAR, "gamma": 0.9, "learning_rate": Linear(0.1, 0, 20_000), "num_envs": 4}
BOOTSTRAPPING = [
    DQN(**QUICK, learning_starts=0, target_every=40, batch_size=16, train_every=4),
    PPO(**QUICK, unroll=8, minibatches=2),
    REINFORCE(**QUICK, unroll=2),
    A2C(**QUICK, unroll=2),
    PQN(**QUICK, unroll=4, minibatches=2, epsilon=0.3),
    IQN(
        **QUICK | {"network": MLP((8,), jnp.tanh), "learning_rate": Linear(0.02, 0, 20_000)},
        learning_starts=0, target_every=40, batch_size=8, train_every=4, acting_fractions=4,
        double=True, dueling=True, n_step=3, prioritised=True,
    ),
]  # fmt: skip


def name(agent):
    return type(agent).__name__


every_agent = pytest.mark.parametrize("agent", BOOTSTRAPPING, ids=name)


@pytest.mark.slow
@every_agent
def test_a_time_out_is_not_a_terminal_state(agent):
    run = rljax.train(0, agent, Loop(time_limit=5), 20_000)
    assert_allclose(agent.values(run.state, jnp.array([0])), [10], atol=0.02)


ADAPTED = [GymnaxSettle(), OldInheritedStep(), OldOwnStep(), wrappers.LogWrapper(GymnaxSettle())]


@pytest.mark.slow_except("*-Settle", "DQN-OldOwnStep")
@pytest.mark.parametrize(
    ("agent", "env"),
    [(agent, Settle(time_limit=2)) for agent in BOOTSTRAPPING]
    + [(agent, env) for agent in BOOTSTRAPPING[:3] for env in ADAPTED],
    ids=name,
)
def test_bootstrapping_uses_the_observation_before_the_reset(agent, env):
    run = rljax.train(0, agent, env, 20_000)
    assert_allclose(agent.values(run.state, jnp.array([0, 1])), [9, 10], atol=0.02)


@pytest.mark.slow_except("DQN", "REINFORCE")
@every_agent
def test_masks_hold_in_warm_up_exploration_and_evaluation(agent):
    env = Masked(Arms(jnp.array([0, 100, 1]), time_limit=1), lambda obs: [True, False, True])
    run = rljax.train(
        0, agent, env, 4000, measure=lambda state, step: {"taken": step.action == jnp.arange(3)}
    )
    assert (run.metrics["taken"][:, 1] == 0).all()
    assert run.metrics["taken"][0, 0] > 0
    assert (rljax.evaluate(0, run).returns == 1).all()
    assert run.policy(0, 0, allowed=[True, False, False]) == 0


@pytest.mark.slow_except("PQN")
@pytest.mark.parametrize("agent", [BOOTSTRAPPING[i] for i in (0, 1, 4)], ids=name)
def test_dictionary_observations_with_an_image(agent):
    network = Branches(MLP((16,), jnp.tanh), ConvNet(channels=2, hidden=4, activation=jnp.tanh))
    agent = agent.replace(network=network, learning_rate=0.003, normalise_obs=True)
    assert rljax.evaluate(1, rljax.train(0, agent, Signpost(time_limit=1), 10_000)).returns.mean() == 1


@pytest.mark.slow_except("PPO")
@pytest.mark.parametrize("agent", BOOTSTRAPPING[:3], ids=name)
def test_tuple_observations(agent):
    run = rljax.train(0, agent, Cards(time_limit=1), 10_000)
    assert rljax.evaluate(1, run).returns.mean() == 1
    assert run.policy(0, (3, 1, [0, 0])) == 1


@pytest.mark.slow
@every_agent
def test_dtypes_are_the_same_with_x64(agent):
    def dtypes():
        run = rljax.resume(rljax.train(0, agent, Settle(time_limit=2), 64), 64)
        assert rljax.evaluate(0, run).returns.dtype == np.float32
        return [leaf.dtype for leaf in jax.tree.leaves((run.state, run.metrics, run.clock))]

    with jax.enable_x64(True):
        wide = dtypes()
    assert wide == dtypes()


@pytest.mark.slow_except("A2C")
@every_agent
def test_a_vmapped_hyperparameter_gives_the_run_that_it_gives_alone(agent):
    def values(gamma):
        return agent.values(
            rljax.train(0, agent.replace(gamma=gamma), Settle(time_limit=2), 256).state, jnp.arange(2)
        )

    together = jax.vmap(values)(jnp.array([0.1, 0.9]))
    assert_allclose(together, [values(0.1), values(0.9)], atol=1e-4)
    assert np.abs(together[0] - together[1]).max() > 0.01


@pytest.mark.parametrize("factory", [optax.adam, optax.lamb, functools.partial(optax.sgd, momentum=0.9)])
def test_any_optax_optimiser_steps_as_it_does_on_its_own(factory):
    params = {"small": jnp.array([0.1, 0.2]), "large": jnp.array([30.0])}
    grads = {"small": jnp.array([3.0, -4.0]), "large": jnp.array([12.0])}
    agent = DQN(optimizer=factory, learning_rate=Linear(0.2, 0, 100), max_grad_norm=1)
    reference = optax.chain(optax.clip_by_global_norm(1), factory(0.1))
    expected = optax.apply_updates(params, reference.update(grads, reference.init(params), params)[0])
    found, _ = descent.step(agent, params, descent.init(agent, params), grads, 50)
    jax.tree.map(functools.partial(assert_allclose, rtol=1e-6), found, expected)
