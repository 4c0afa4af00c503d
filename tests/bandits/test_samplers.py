"""The samplers against SciPy. At these sizes a shift of 0.5% in any quantile fails."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import special, stats

from rljax.bandits import axis
from rljax.bandits.beta import beta_logit
from rljax.bandits.dice import Dice, philox, to_normals, to_uniform

DRAWS = 200_000
LEVEL = 1e-4


def dice(seed=0, runs=DRAWS):
    return Dice.of(seed, jnp.arange(runs))


def test_philox_is_jaxs():
    key = jax.random.wrap_key_data(jnp.uint32([12345, 0xDEADBEEF]), impl="philox4x32")
    zero = np.uint32(0)
    a, b, c, d = philox(tuple(jax.random.key_data(key)), (zero, jnp.arange(50, dtype="uint32"), zero, zero))
    np.testing.assert_array_equal(a ^ b ^ c ^ d, jax.random.bits(key, (50,), "uint32"))


def test_the_extreme_words_give_neither_0_nor_1():
    ends = np.uint32([0, 2**32 - 1])
    np.testing.assert_array_equal(to_uniform(ends), [2.0**-24, 1 - 2.0**-24])
    assert np.isfinite(to_normals(ends, ends[::-1])).all()


def test_uniform_and_normal_draws():
    uniform, normals = jax.jit(lambda dice: (dice.uniform(), dice.fork(0).normal(3)))(dice())
    x, y, z = np.float64(normals)
    assert stats.kstest(uniform, "uniform").pvalue > LEVEL
    for normal in (x, y, z, (x + y) / np.sqrt(2), (x + z) / np.sqrt(2), (x - z) / np.sqrt(2)):
        assert stats.kstest(normal, "norm").pvalue > LEVEL
    assert stats.binomtest((np.abs(x) > 3.5).sum(), DRAWS, 2 * stats.norm.sf(3.5)).pvalue > LEVEL


def test_draws_are_independent_across_runs_steps_forks_entries_and_keys():
    @jax.jit
    def neighbours(dice, other_key):
        shifted = dice.replace(run=dice.run + 1)
        others = shifted, dice.at(1), dice.fork(0), dice.fork(1), dice.fork(0).fork(0), other_key
        return jnp.stack([*dice.uniform(2), *(other.uniform() for other in others)])

    correlations = np.corrcoef(neighbours(dice(0), dice(1)))
    assert np.abs(correlations - np.eye(8)).max() < 4.5 / np.sqrt(DRAWS)


SHAPES = [
    (1, 1), (0.5, 0.5), (0.02, 0.05), (0.3, 40), (1, 2), (2.5, 1.01), (7, 3),
    (1, 1e4), (1e7, 1), (45, 44), (1e3, 3e3), (1e6, 2e6), (1e8, 3e7),
]  # fmt: skip


@pytest.mark.slow_except("shapes1")
@pytest.mark.parametrize("shapes", [SHAPES, [pair for pair in SHAPES if min(pair) >= 1] * 2 + [(3, 9)] * 3])
def test_beta_draws_for_small_and_large_shapes(shapes):
    a, b = np.float32(shapes).T[..., None] * np.ones(DRAWS, np.float32)
    logits = np.float64(jax.jit(beta_logit)(dice(), a, b))
    # The smaller of x and 1 - x is the one that float64 can hold.
    a, b, tail = np.float64(a), np.float64(b), special.expit(-np.abs(logits))
    quantiles = np.where(logits < 0, special.betainc(a, b, tail), 1 - special.betainc(b, a, tail))
    assert stats.kstest(quantiles, "uniform", axis=1).pvalue.min() > LEVEL
    assert np.abs(np.corrcoef(quantiles) - np.eye(len(shapes))).max() < 5 / np.sqrt(DRAWS)


def test_a_beta_draw_of_nan_ends():
    assert not np.isfinite(jax.jit(beta_logit)(Dice.of(0), jnp.full(2, jnp.nan), jnp.ones(2))).any()


@pytest.mark.parametrize("arms", [1, 3, 17, 331])
def test_arms_are_drawn_by_weight_and_never_at_weight_0(arms):
    weights = np.random.default_rng(arms).uniform(0.2, 1, arms)
    weights[1::3] = 0
    drawn = jax.jit(axis.draw)(np.tile(np.float32(weights)[:, None], 30_000), dice(runs=30_000))
    counts = np.bincount(drawn, minlength=arms)
    assert len(counts) == arms
    assert not counts[weights == 0].any()
    if arms > 1:
        expected = weights[weights > 0] / weights.sum() * 30_000
        assert stats.chisquare(counts[weights > 0], expected).pvalue > LEVEL
