import jax
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import rljax
from rljax import placement


@pytest.mark.parametrize(("size", "cores"), [(1, 2), (6, 2), (7, 3), (3, 8)])
def test_any_batch_comes_back_whole_and_in_order_from_one_trace(monkeypatch, size, cores):
    monkeypatch.setattr(placement, "workers", lambda: cores)
    traces = []

    def function(pair, factor):
        traces.append(pair)
        return {"sum": factor * (pair[0] + pair[1])}

    x = np.arange(2 * size).reshape(size, 2)
    assert_array_equal(rljax.spread(function)((x, x + 1), x[:, 0])["sum"], x[:, :1] * (2 * x + 1))
    assert len(traces) == 1


def test_it_composes_with_jit_and_refuses_uneven_batches():
    assert jax.jit(rljax.spread(lambda x: 2 * x))(np.arange(3)).tolist() == [0, 2, 4]
    with pytest.raises(ValueError, match="one leading axis"):
        rljax.spread(lambda x, y: x)(np.ones(2), np.ones(3))
