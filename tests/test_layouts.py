"""Where the form of a computation follows its shapes, every form gives the same answer."""

import math
from functools import partial

import chex
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

import rljax
from rljax import kernels
from rljax.agents import A2C
from rljax.agents.policy import successors
from rljax.agents.tabular.stepwise import draw
from rljax.networks import MLP, products
from rljax.types import Transition


@pytest.mark.parametrize(("outputs", "inputs", "n"), [(2, 3, 50), (3, 2, 50), (2, 3, 4)])
def test_a_products_gradients_are_the_transposed_products(outputs, inputs, n):
    rng = np.random.default_rng(0)
    weights, x, gradient = (
        rng.random(shape, np.float32) for shape in ((outputs, inputs), (inputs, n), (outputs, n))
    )
    by_weights, by_x = jax.vjp(products.batch_last, weights, x)[1](gradient)
    np.testing.assert_allclose(by_weights, gradient @ x.T, rtol=1e-5)
    np.testing.assert_allclose(by_x, weights.T @ gradient, rtol=1e-5)


@pytest.mark.parametrize("actions", [1, 3, 8, 9])
def test_a_draw_inverts_the_cumulative_chances(actions):
    key, probs = jax.random.key(0), np.random.default_rng(0).dirichlet(np.ones(actions), 200).astype("f")
    expected = (probs.cumsum(1) <= np.asarray(jax.random.uniform(key, (200, 1)))).sum(1)
    probs[0], expected[0] = np.nan, -1
    np.testing.assert_array_equal(jax.jit(draw)(key, probs), expected)


def plain_layer_norm(x, scale, bias, axis):
    return (x - x.mean(axis, keepdims=True)) / jnp.sqrt(x.var(axis, keepdims=True) + 1e-6) * scale + bias


def centred_layer_norm(x, scale, bias):
    return products.layer_norm(x - x.mean(0), scale, bias, 0, True)


@pytest.mark.parametrize(
    ("ours", "plain", "shapes"),
    [
        *((products.dense, jnp.matmul, [(5, inputs), (inputs, 4)]) for inputs in (1, 8, 9)),
        *((products.head, jnp.inner, [(5, 4), (outputs, 4)]) for outputs in (1, 8, 9)),
        (
            partial(products.layer_norm, axis=-1, centred=False),
            partial(plain_layer_norm, axis=-1),
            [(5, 4), (1, 4), (1, 4)],
        ),
        (centred_layer_norm, partial(plain_layer_norm, axis=0), [(4, 5), (4, 1), (4, 1)]),
        (
            lambda x, y: math.prod(kernels.stored((x, y > 0, y, x * 2))[:3]),
            lambda x, y: x * (y > 0) * y,
            [(3,), (3,)],
        ),
    ],
)
def test_a_rearranged_layer_has_the_plain_ones_derivatives(ours, plain, shapes):
    rng = np.random.default_rng(0)
    given, changes = (tuple(rng.normal(size=(2, *shape)).astype("f") for shape in shapes) for _ in range(2))

    def derivatives(layer, given, changes):
        gradient = jax.grad(lambda given: jnp.sin(layer(*given)).sum())
        return jax.jvp(layer, given, changes), jax.jvp(gradient, (given,), (changes,))

    found, expected = (jax.jit(jax.vmap(partial(derivatives, f)))(given, changes) for f in (ours, plain))
    chex.assert_trees_all_close(found, expected, rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize("jumps", [0.0, 0.3, 1.0])
def test_successors_are_valued_as_by_a_pass_over_them_all(jumps):
    rng, spec = np.random.default_rng(0), rljax.envs.make("CartPole-v1").spec
    path = rng.normal(size=(3, 8, 5, 4)).astype("f")
    obs, next_obs = path[:, :-1], path[:, 1:].copy()
    next_obs[..., 2] += rng.random((3, 7, 5)) < jumps  # With no flag to say so.
    terminated = rng.random((3, 7, 5)) < 0.2

    def values(obs, next_obs, terminated):
        block = Transition.blank(spec, 7, 5)._replace(obs=obs, next_obs=next_obs, terminated=terminated)
        return successors.values(lambda _, obs: obs.sum(-1), None, block, obs.sum(-1))

    found = np.asarray(jax.jit(jax.vmap(values))(obs, next_obs, terminated))
    np.testing.assert_allclose(found[~terminated], next_obs.sum(-1)[~terminated], atol=1e-5)


def test_two_updates_of_an_actor_critic_have_a_gradient_in_the_learning_rate():
    env, key = rljax.envs.make("CartPole-v1"), jax.random.key(0)
    agent = A2C(network=MLP((4,)), num_envs=2, unroll=4, optimizer=optax.sgd)
    obs = np.random.default_rng(0).normal(size=(5, 2, 4)).astype("f")
    block = Transition.blank(env.spec, 4, 2)._replace(obs=obs[:-1], next_obs=obs[1:], reward=obs[1:, :, 0])

    def usual_target(rate):
        learner, state = agent.replace(learning_rate=rate), agent.init(key, env.spec)
        for _ in range(2):
            state, _ = learner.learn(state, key, block, 0)
        return state.value_scale.mean

    (_, slope), (low, _), (high, _) = map(jax.jit(jax.value_and_grad(usual_target)), (0.02, 0.01, 0.03))
    np.testing.assert_allclose(slope, (high - low) / 0.02, rtol=0.05)


@pytest.mark.parametrize("dtype", [int, bool])
def test_an_mlp_has_a_gradient_on_whole_numbers(dtype):
    network, x = MLP((3,), lambda x: x), np.eye(2, 4, dtype=dtype)
    with jax.numpy_rank_promotion("raise"):
        grads = jax.grad(lambda params: network.apply(params, x).sum())(network.init(jax.random.key(0), x))
    np.testing.assert_array_equal(grads["params"]["Dense_0"]["kernel"], x.T @ np.ones((2, 3)))
