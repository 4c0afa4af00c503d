import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose

import rljax
from rljax import dp, linear
from rljax.linear import log
from tests.toys import Settle

RNG = np.random.default_rng(0)
N = 5000  # More than one chunk.
PATH = RNG.normal(size=(N + 1, 3))
HERE, THERE, REWARDS = PATH[:-1], PATH[1:], RNG.normal(size=N) + PATH[:-1, 0]
TERMINATED, TRUNCATED = RNG.random((2, N)) < 0.05
LOG = HERE, REWARDS, THERE, TERMINATED


def by_the_book(here, rewards, there, terminated, truncated=TRUNCATED, lam=0.0, ratios=None, ridge=0.0):
    size = here.shape[1]
    matrix, target, trace = ridge * np.eye(size), np.zeros(size), np.zeros(size)
    for t in range(len(rewards)):
        trace = (1 if ratios is None else ratios[t]) * (0.9 * lam * trace + here[t])
        matrix += np.outer(trace, here[t] - 0.9 * there[t] * (not terminated[t]))
        target += trace * rewards[t]
        trace = trace * (not (terminated[t] or truncated[t]))
    return np.linalg.lstsq(matrix, target, rcond=1e-12)[0]


def test_lstd_keeps_float64_and_compiles_once(compilations):
    weights = linear.lstd(*LOG, gamma=0.9)
    assert weights.dtype == np.float64
    assert_allclose(weights, by_the_book(*LOG), rtol=1e-11)
    compilations()
    assert_allclose(linear.lstd(*LOG, gamma=0.9, ridge=300), by_the_book(*LOG, ridge=300), rtol=1e-11)
    listed = linear.lstd(HERE.tolist(), REWARDS.tolist(), THERE.tolist(), TERMINATED.astype(int), gamma=0.9)
    linear.lstd(*LOG, gamma=1)
    assert compilations() == 0
    assert_allclose(listed, weights, rtol=1e-14)


def test_traces_cross_chunks_and_pieces_but_no_episode_end(monkeypatch):
    ratios = RNG.uniform(0.5, 1.5, N)
    expected = by_the_book(*LOG, lam=0.8, ratios=ratios)
    settings = {"gamma": 0.9, "lam": 0.8, "truncated": TRUNCATED, "ratios": ratios}
    assert_allclose(linear.lstd(*LOG, **settings), expected, rtol=1e-11)
    monkeypatch.setattr(log, "_PIECE_BYTES", 66 * 1250)
    assert_allclose(linear.lstd(*LOG, **settings), expected, rtol=1e-11)


def test_an_iterator_gives_what_the_whole_log_does():
    parts = (tuple(column[start : start + 1000] for column in LOG) for start in range(0, N, 1000))
    assert_allclose(linear.lstd(parts, gamma=0.9, lam=0.5), by_the_book(*LOG, TERMINATED, 0.5), rtol=1e-11)


def test_rows_out_of_order_draw_a_warning_when_there_is_a_trace():
    with pytest.warns(UserWarning, match="after row 0"):
        linear.lstd([[1, 0], [1, 0]], [0, 1], [[0, 1], [0, 1]], gamma=0.9, lam=0.5)


def test_sample_weights_count_as_repeats():
    repeats = RNG.integers(0, 3, N)
    expected = by_the_book(*(np.repeat(column, repeats, 0) for column in LOG), np.zeros(3 * N))
    assert_allclose(linear.lstd(*LOG, gamma=0.9, sample_weights=repeats), expected, rtol=1e-11)


@pytest.mark.parametrize("end", [[0, 0], [5, 7], [np.nan, np.inf]])
def test_the_features_of_an_end_state_do_not_count(end):
    weights = linear.lstd([[1, 0], [0, 1]], [0, 1], [[0, 1], np.float64(end)], [False, True], gamma=0.9)
    assert_allclose(weights, [0.9, 1])


@pytest.mark.parametrize("compiled", [False, True])
@pytest.mark.parametrize(
    ("here", "there", "expected"),
    [
        ([1, 1], [1, 1], [5, 5]),  # The value is 10.
        ([1, 0], [1, 0], [10, 0]),
        ([1, 0], [0, 1], [1, 0]),  # A state that is only ever reached is worth 0.
    ],
)
def test_singular_systems(here, there, expected, compiled):
    weights = (_compiled if compiled else linear.lstd)(np.array([here]), [1], np.array([there]), gamma=0.9)
    assert_allclose(weights, expected, atol=1e-4 if compiled else 1e-9)


_compiled = jax.jit(linear.lstd)


def test_a_feature_seen_only_in_its_far_tail_gets_no_weight():
    bumps = linear.RadialBasis(centres=[0, 20], width=1, constant=False)
    obs = np.float32([0, 0.5])
    weights = linear.lstd(obs, [1, 0], obs, [True, True], gamma=0.9, basis=bumps)
    assert_allclose(weights, [1 / (1 + np.exp(-0.25)), 0], rtol=1e-6)


def test_a_system_with_no_solution_is_refused():
    with pytest.raises(dp.ConvergenceError, match="rewards never end"):
        linear.lstd([[1, 0]], [1], [[1, 0]], gamma=1)
    assert np.isnan(_compiled(np.array([[1, 0]]), [1], np.array([[1, 0]]), gamma=1.0)).all()


def test_float32_survives_features_whose_normal_equations_do_not():
    states = np.arange(1, 51)
    transitions, rewards = linear.reward_process(dp.problems.chain_walk(50))
    powers = np.vander(states, 6).astype(float)
    powers = np.c_[powers, powers[:, 0] + powers[:, 1]]  # And a dependence that only rounding breaks.
    smooth = np.polynomial.legendre.legvander(np.linspace(-1, 1, 50), 5)
    exact = smooth @ np.linalg.solve(smooth.T @ (smooth - 0.9 * transitions @ smooth), smooth.T @ rewards)
    here, rewards, there = map(np.float32, (powers, rewards, transitions @ powers))
    naive = np.linalg.lstsq(here.T @ (here - np.float32(0.9) * there), here.T @ rewards)[0]
    assert abs(powers @ naive - exact).max() > 0.1
    for solver in (linear.lstd, _compiled):
        weights = solver(here, rewards, there, gamma=0.9)
        assert weights.dtype == np.float32
        assert_allclose(powers @ weights, exact, atol=2e-3)


def test_vmap_over_settings_and_gradients():
    weights = jax.vmap(lambda lam: linear.lstd(*LOG, gamma=0.9, lam=lam, truncated=TRUNCATED))(
        jnp.arange(2.0)
    )
    assert_allclose(weights, [by_the_book(*LOG, lam=lam) for lam in (0, 1)], atol=1e-5)
    slope = jax.grad(lambda gamma: linear.lstd([[2]], [1], [[2]], gamma=gamma)[0])(0.5)
    assert_allclose(slope, 0.5 / (1 - 0.5) ** 2, rtol=1e-5)


def test_a_basis_gives_what_its_matrix_does_and_tiles_stay_sparse():
    tiles = linear.Tiles(4, 2, low=-2, high=2)
    here, there = tiles.matrix(HERE), tiles.matrix(THERE)
    weights = linear.lstd(*LOG, gamma=0.9, basis=tiles)
    assert_allclose(here @ weights, here @ by_the_book(here, REWARDS, there, TERMINATED), atol=1e-8)


@pytest.mark.slow
@pytest.mark.optimised
def test_the_whole_feature_matrix_is_never_held():
    def solve(obs, rewards):
        return linear.lstd(obs, rewards, obs, gamma=0.9, basis=linear.Fourier(499, low=0, high=1))

    column = jax.ShapeDtypeStruct((10_000_000,), np.float32)
    assert jax.jit(solve).lower(column, column).compile().memory_analysis().temp_size_in_bytes < 2e8


def test_a_block_bootstraps_at_a_time_out_and_keeps_its_streams_apart():
    block = rljax.collect(0, "random", Settle(time_limit=2), steps=15, num_envs=3)
    assert_allclose(linear.lstd(block, basis=linear.OneHot(2), gamma=0.9, lam=1), [9, 10], rtol=1e-6)


def test_the_boyan_chain():
    features = linear.bases.boyan_chain()
    transitions, rewards = linear.reward_process(dp.problems.boyan_chain())
    assert_allclose(linear.true_values(transitions, rewards, gamma=1), -2 * np.arange(13), atol=1e-12)
    matrix = features.matrix(range(13))
    assert_allclose(
        linear.lstd(matrix, rewards, transitions @ matrix, gamma=1), [-24, -16, -8, 0], atol=1e-10
    )
    block = rljax.collect(0, "random", "BoyanChain", steps=40_000, num_envs=8)
    assert_allclose(linear.lstd(block, basis=features, gamma=1, lam=0.5), [-24, -16, -8, 0], atol=0.15)


def test_residual_minimisation_is_biased_unless_it_has_a_second_draw():
    """A goes to B or C, which pay 1 and 0 and end. The values are 1/2, 1 and 0."""
    a, b, c = np.eye(3)
    here, rewards, ends = [a, a, a, a, b, b, c, c], [0, 0, 0, 0, 1, 1, 0, 0], [0] * 4 + [1] * 4
    there, other = [b, b, c, c, a, a, a, a], [b, c, b, c, a, a, a, a]
    assert_allclose(linear.brm(here, rewards, there, ends, gamma=1), [0.5, 0.75, 0.25])
    assert_allclose(
        linear.brm(here, rewards, there, ends, gamma=1, second=(other, ends)), [0.5, 1, 0], atol=1e-12
    )


def spoilt(column, row, value):
    column = np.array(column, float)
    column[row] = value
    return column


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"features": spoilt(HERE, (4321, 1), np.nan)}, "features must be finite, but has nan at row 4321"),
        ({"next_features": spoilt(THERE, TERMINATED.argmin(), np.inf)}, f"inf at row {TERMINATED.argmin()}"),
        ({"rewards": spoilt(REWARDS, 7, -np.inf)}, "rewards must be finite, but has -inf at row 7"),
        ({"terminated": spoilt(TERMINATED, 3, 0.5)}, "True or False, but has 0.5 at row 3"),
        ({"sample_weights": spoilt(np.ones(N), 9, -1)}, "not negative, but has -1.0 at row 9"),
        ({"next_features": THERE[:-1]}, "4,999 rows, but rewards has 5,000: row 4999"),
        ({"next_features": THERE[:, :2]}, r"\(5000, 2\), but features has \(5000, 3\)"),
        ({"rewards": REWARDS[:, None]}, r"rewards must have shape \[n\]"),
        ({"basis": lambda x: jnp.log(x[0] + 3)}, f"features at row {(HERE[:, 0] < -3).argmax()}"),
        ({"gamma": 1.5}, "gamma must be in"),
    ],
)
def test_bad_input_is_refused_with_its_row(changes, message):
    given = dict(zip(("features", "rewards", "next_features", "terminated"), LOG, strict=True), gamma=0.9)
    with pytest.raises(ValueError, match=message):
        linear.lstd(**given | changes)


def test_a_blocks_fault_is_named_by_step_and_environment():
    block = rljax.collect(0, "random", Settle(time_limit=2), steps=15, num_envs=3)
    with pytest.raises(ValueError, match="step 3 of environment 2"):
        linear.lstd(
            block._replace(reward=block.reward.at[3, 2].set(np.nan)), basis=linear.OneHot(2), gamma=0.9
        )
    with pytest.raises(ValueError, match="Pass basis="):
        linear.lstd(block, gamma=0.9)
