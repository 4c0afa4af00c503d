import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose

from rljax.ops import Moments


def test_moments_pool_batches_of_any_shape():
    values = np.random.default_rng(0).normal([0, 50], [1, 9], (31, 2))
    moments = Moments.empty((2,)).add(values[0]).add(values[1:7]).add(values[7:].reshape(4, 6, 2))
    assert_allclose(moments.mean, values.mean(0), rtol=1e-5)
    assert_allclose(moments.variance, values.var(0), rtol=1e-5)
    with pytest.raises(ValueError, match=r"must end in shape \(2,\)"):
        moments.add(np.zeros((2, 3)))


def test_a_large_offset_does_not_cancel_the_variance():
    assert_allclose(Moments.empty().add([10000, 10001, 10002]).variance, 2 / 3, rtol=1e-6)
    assert_allclose(Moments.empty().add(10000).add(10001).add(10002).variance, 2 / 3, rtol=1e-6)


def test_a_constant_gives_zero_and_no_data_gives_the_identity():
    assert Moments.empty().add(np.full(7, 0.1)).add(np.full(3, 0.1)).standardise(0.1) == 0
    assert Moments.empty().standardise(3) == 3


def test_the_mean_does_not_stall_after_millions_of_values():
    def add_often(moments, batch, times):
        return jax.lax.fori_loop(0, times, lambda _, moments: moments.add(batch), moments)

    halves = add_often(Moments.empty(), jnp.arange(1024) % 2, 2**15)
    moments = add_often(halves, jnp.ones(1), 2**20)
    assert_allclose([moments.mean, moments.variance], [17 / 33, 17 * 16 / 33**2], rtol=1e-5)
