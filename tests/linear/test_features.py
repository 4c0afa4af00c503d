import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import rljax
from rljax import linear
from rljax.spaces import Box, Discrete

POINTS = np.random.default_rng(0).uniform(0, 1, (200, 2))
UNIT = {"low": 0, "high": 1}


def test_discrete_features():
    assert_array_equal(linear.OneHot(3).matrix([2, 0]), [[0, 0, 1], [1, 0, 0]])
    assert linear.OneHot().on((Discrete(3), Discrete(2)))((2, 0)).tolist() == [0, 0, 0, 0, 1, 0]
    assert linear.Aggregation(3).on(Discrete(6)).matrix(range(6)).argmax(1).tolist() == [0, 0, 1, 1, 2, 2]
    assert_array_equal(linear.Aggregation([1, 0, 1]).matrix([0, 1, 2]), [[0, 1], [1, 0], [0, 1]])
    assert linear.Lookup([[1, 2], [3, 4]])(1).tolist() == [3, 4]


def test_smooth_features_follow_their_formulas():
    assert linear.Polynomial(2)([2, 3]).tolist() == [1, 2, 3, 4, 6, 9]
    assert linear.Polynomial(2, low=0, high=4)(1).tolist() == [1, -0.5, 0.25]
    waves = np.cos(np.pi * POINTS @ np.array([*itertools.product(range(3), repeat=2)]).T)
    assert_allclose(np.sort(linear.Fourier(2, **UNIT).matrix(POINTS)), np.sort(waves), atol=1e-12)
    assert len(linear.Fourier(3, coupling=1, **UNIT)(np.zeros(30))) == 1 + 30 * 3
    centres = np.array([*itertools.product([-np.pi / 4, 0, np.pi / 4], [-1, 0, 1])])
    bumps = np.exp(-((POINTS[:, None] - centres) ** 2).sum(-1) / 2)
    assert_allclose(linear.bases.pendulum().matrix(POINTS), np.c_[np.ones(200), bumps], atol=1e-12)
    assert_allclose(linear.RadialBasis(centres=centres, width=1, constant=False).matrix(POINTS), bumps)


def test_a_point_has_one_tile_in_each_tiling_and_shares_them_in_proportion_to_distance():
    tiles = linear.Tiles(8, 4, **UNIT)
    matrix = tiles.matrix(POINTS)
    assert_array_equal(matrix.reshape(200, 8, 25).sum(-1), 1)
    line = tiles.matrix(0.301 + np.arange(10) / 32)  # Eighths of a tile apart.
    assert (line @ line[0]).tolist() == [8, 7, 6, 5, 4, 3, 2, 1, 0, 0]
    assert_array_equal(tiles([-5, 7]), tiles([0, 1]))
    assert linear.Tiles(1, 4, **UNIT).matrix([0, 0.26, 0.99, 1]).argmax(1).tolist() == [0, 1, 3, 3]


def test_hashed_tiles_collide_as_rarely_as_chance_has_it():
    points = np.random.default_rng(1).uniform(size=(200, 12))
    matrix = linear.Tiles(4, 10, 4096, **UNIT).matrix(points)
    assert matrix.shape == (200, 4096)
    assert_array_equal(matrix.sum(1), 4)
    collisions = np.triu(matrix @ matrix.T, 1).sum()
    assert collisions == pytest.approx(4 * 200 * 199 / 2 / 1024, rel=0.4)


def test_composed_features():
    both = linear.Joined([linear.OneHot(2), lambda s: [10 * s + 1]])
    assert both(1).tolist() == [0, 1, 11]
    assert linear.PerAction(both, 2)((1, 1)).tolist() == [0, 0, 0, 0, 1, 11]
    assert linear.PerAction("raw", 2)(([2, 4], [0.25, 0.75])).tolist() == [0.5, 1, 1.5, 3]
    assert linear.Projected(both, [[5], [1], [2]])(1).tolist() == [23]
    assert linear.Motion()([[0, 1], [0.75, 0.25]]).tolist() == [0, 1, 0.75, 0.25, 1, 0.5]


def test_real_settings_may_be_traced_and_the_space_fills_in_the_rest():
    def bump(width):
        return linear.RadialBasis(2, width=width, constant=False).on(Box(0, 2, (1,)))(jnp.zeros(1))[1]

    assert_allclose(jax.vmap(bump)(jnp.array([1.0, 2.0])), np.exp([-2, -0.5]), rtol=1e-6)
    assert_allclose(linear.Tiles(low=[-2, -1]).on(rljax.envs.make("MountainCar-v0")).high, [0.6, 0.07])


def test_precision_follows_the_input():
    square = linear.Polynomial(2)
    assert square.matrix([1 + 1e-10])[0, 1] == 1 + 1e-10
    assert square.matrix(np.float32([1])).dtype == np.float32


def test_a_numpy_array_may_serve_in_both_precisions():
    held, closed_over = np.full((2, 2), 1 + 1e-10), np.full((2, 2), 1 + 1e-10)
    projected = linear.Projected("raw", held)
    narrow = jax.jit(lambda scale: scale * projected.matrix(POINTS))
    assert_allclose(narrow(1.0), POINTS @ held, rtol=1e-6)
    assert_allclose(projected.matrix(POINTS), POINTS @ held, rtol=1e-14)
    function = linear.Function(lambda x: x @ closed_over)
    assert_allclose(function.matrix(POINTS), POINTS @ held, rtol=1e-14)
    assert jax.jit(jnp.negative)(closed_over).dtype == np.float32


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: linear.OneHot(3).matrix([0, 1, 3]), "row 2, 3"),
        (lambda: linear.OneHot(3).matrix([0.0, 0.5]), "row 1"),
        (lambda: linear.Tiles(**UNIT).matrix([0.5, np.inf]), "row 1"),
        (lambda: linear.OneHot()(0), "number of states"),
        (lambda: linear.Tiles()([0.5]), "needs low and high"),
        (lambda: linear.Tiles().on(Box([0, -np.inf], 1)), "Entry 1 of the observation has no bound"),
        (lambda: linear.Tiles(low=[0, 0], high=1)([1, 1, 1]), "low for 2 entries, but the observation has 3"),
        (lambda: linear.Tiles(**UNIT)(np.zeros(20)), "buckets"),
        (lambda: linear.Fourier(**UNIT)(np.zeros(20)), "order or coupling"),
        (lambda: linear.Fourier(low=1, high=0), "low must be below high"),
        (lambda: linear.RadialBasis(width=0), "width must be positive"),
        (lambda: linear.Lookup([[1], [np.nan]]), "row 1"),
        (lambda: linear.Joined(["tils"]), "Did you mean 'Tiles'"),
    ],
)
def test_mistakes_are_named(mistake, message):
    with pytest.raises(ValueError, match=message):
        mistake()
