import jax
import jax.numpy as jnp
import numpy as np
from numpy.testing import assert_allclose

import rljax
from rljax.envs import InvertedPendulum, Masked, PixelPendulum
from tests.toys import Echo


def test_noiseless_steps():
    def step(state, action):
        return InvertedPendulum(noise=0).advance(jax.random.key(0), jnp.array(state), action)

    assert_allclose(step([0.1, 1], 2)[0], [0.16726634, 0.36700979], atol=1e-6)
    assert_allclose([step([0.1, speed], 1)[0][0] for speed in (1, -1)], [0.21143674, 0.00581894], atol=1e-6)
    assert step([0.1, 1], 1)[1:] == (0, False)
    assert step([-1.5, -1], 1)[1:] == (-1, True)


def test_random_episodes_are_short():
    lengths = rljax.evaluate(0, "random", "InvertedPendulum", episodes=20_000).lengths
    assert_allclose(lengths.mean(), 8.58, atol=4 * 0.01 * np.sqrt(1 + 100_000 / 20_000))


def test_the_frames_show_the_last_angle_and_this_one():
    settings = {"steps": 200, "num_envs": 2}
    states = rljax.collect(0, "random", InvertedPendulum(), **settings)
    images = rljax.collect(0, "random", PixelPendulum(height=12), **settings)
    row, column = np.indices((12, 24)) + 0.5

    def angles(frames):
        return np.arctan2((frames * (column - 12)).sum((-2, -1)), (frames * (12 - row)).sum((-2, -1)))

    upright = abs(states.obs[..., 0]) < 1.2
    assert_allclose(angles(images.obs[..., 1])[upright], states.obs[..., 0][upright], atol=0.06)
    assert_allclose(images.next_obs[..., 0], images.obs[..., 1], atol=1e-5)
    assert_allclose(angles(images.obs[0, ..., 0]), states.obs[0] @ np.array([1, -0.1]), atol=0.03)


def test_the_random_policy_keeps_to_masks_and_bounds_and_states_its_chances():
    block = rljax.collect(
        0, "Random", Masked(InvertedPendulum(), lambda obs: [True, False, True]), steps=2000
    )
    assert_allclose(np.bincount(block.action.ravel()) / 2000, [0.5, 0, 0.5], atol=0.04)
    assert_allclose(block.log_prob, np.log(0.5), rtol=1e-6)
    block = rljax.collect(0, "random", Echo(), steps=2000)
    assert_allclose(np.percentile(block.action, [0, 25, 100]), [-1, -0.5, 1], atol=0.06)
    assert_allclose(block.log_prob, np.log(0.5), rtol=1e-6)
