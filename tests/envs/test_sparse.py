import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose

import rljax
from rljax.envs import SparseSwingUp, make


def push(env, direction):
    return jnp.sign(direction)[None] if env.spec.action_space.shape else 1 + jnp.sign(direction).astype(int)


def at_random(env):
    return lambda key, obs: jax.random.randint(key, (), 0, env.spec.action_space.n)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["SparseMountainCar", "SparseSwingUp", "LongChain"])
def test_random_actions_hardly_ever_earn(name):
    env = make(name)
    assert np.mean(rljax.evaluate(0, at_random(env), env, episodes=1000).returns >= 1) < 0.01


@pytest.mark.slow_except("False")
@pytest.mark.parametrize("continuous", [False, True])
def test_rocking_the_car_pays_one_at_the_goal(continuous):
    env = make("SparseMountainCar", continuous=continuous)
    episodes = rljax.evaluate(0, lambda key, obs: push(env, obs[1] + 1e-9), env)
    assert (episodes.returns == 1).all()
    assert (episodes.lengths < 200).all()
    idle = rljax.evaluate(0, lambda key, obs: push(env, 0 * obs[1]), env)
    assert (idle.returns.max(), idle.lengths.min()) == (0, 200)


@pytest.mark.slow_except("True")
@pytest.mark.parametrize("continuous", [False, True])
def test_pumping_the_pole_swings_it_up(continuous):
    env = SparseSwingUp(continuous=continuous)
    pumped = rljax.evaluate(0, lambda key, obs: push(env, -obs[4] * obs[2] - 0.3 * (obs[0] + obs[1])), env)
    assert (pumped.returns > 5).all()


def test_the_pole_obeys_mechanics():
    env = SparseSwingUp(dt=1e-4)

    def energy_and_momentum(state):
        _, speed, angle, spin = np.float64(state)
        kinetic = 1.1 * speed**2 / 2 + 0.1 * 0.5 * speed * spin * np.cos(angle) + 0.1 * 0.25 * spin**2 * 2 / 3
        return np.array(
            [kinetic + 0.1 * 9.8 * 0.5 * np.cos(angle), 1.1 * speed + 0.1 * 0.5 * spin * np.cos(angle)]
        )

    start = jnp.array([0, 0.2, 1.0, 0])
    end = jax.lax.fori_loop(0, 5000, lambda _, state: env.advance(None, state, 2)[0], start)
    # The force of 3 does work along the cart's path, and gives an impulse over half a second.
    assert_allclose(energy_and_momentum(end) - energy_and_momentum(start), [3 * end[0], 3 * 0.5], rtol=3e-3)
    assert [bool(env.advance(None, jnp.array([0, 0, angle, 0]), 1)[1]) for angle in (0.6, 0.7)] == [
        True,
        False,
    ]


def test_the_chain_has_one_way_through_and_a_small_lure():
    env, onwards = make("LongChain", length=8), [0, 1, 1, 0, 1, 0, 0, 1]
    through, back = (rljax.evaluate(0, table, env, episodes=1) for table in (onwards, [1] * 8))
    assert (through.returns, through.lengths, back.lengths) == (1, 7, 17)
    assert_allclose(back.returns, 0.017, rtol=1e-5)
