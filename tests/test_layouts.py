"""Where the form of a computation follows its shapes, every form gives the same answer."""

import jax
import numpy as np
import pytest

from rljax.agents.tabular.stepwise import draw
from rljax.networks.layers import product


@pytest.mark.parametrize(("outputs", "inputs", "n"), [(2, 3, 50), (3, 2, 50), (2, 3, 4)])
def test_a_products_gradients_are_the_transposed_products(outputs, inputs, n):
    rng = np.random.default_rng(0)
    weights, x, gradient = (
        rng.random(shape, np.float32) for shape in ((outputs, inputs), (inputs, n), (outputs, n))
    )
    by_weights, by_x = jax.vjp(product, weights, x)[1](gradient)
    np.testing.assert_allclose(by_weights, gradient @ x.T, rtol=1e-5)
    np.testing.assert_allclose(by_x, weights.T @ gradient, rtol=1e-5)


@pytest.mark.parametrize("actions", [1, 3, 8, 9])
def test_a_draw_inverts_the_cumulative_chances(actions):
    key, probs = jax.random.key(0), np.random.default_rng(0).dirichlet(np.ones(actions), 200).astype("f")
    expected = (probs.cumsum(1) <= np.asarray(jax.random.uniform(key, (200, 1)))).sum(1)
    probs[0], expected[0] = np.nan, -1
    np.testing.assert_array_equal(jax.jit(draw)(key, probs), expected)
