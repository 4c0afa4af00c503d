import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from rljax.replay import SumTree


@pytest.mark.parametrize("beta", [1, 0.5])
def test_chances_follow_priorities_and_weights_undo_them(beta):
    slots, weights = SumTree.empty(100).set([0, 99], [1, 3]).draw(0, 20_000, beta)
    assert set(slots.tolist()) == {0, 99}
    assert_allclose((slots == 99).mean(), 0.75, atol=0.01)
    assert_allclose(weights, np.where(slots == 99, 3.0**-beta, 1), rtol=1e-6)


@pytest.mark.parametrize("capacity", [1, 16, 17, 5000])
def test_every_slot_is_drawn_in_proportion(capacity):
    priorities = np.random.default_rng(0).uniform(1, 5, capacity)
    slots, _ = jax.jit(
        lambda: SumTree.empty(capacity).set(jnp.arange(capacity), priorities).draw(1, 100_000)
    )()
    counts = np.bincount(slots, minlength=capacity)
    assert len(counts) == capacity
    assert capacity == 1 or stats.chisquare(counts, 100_000 * priorities / priorities.sum()).pvalue > 1e-3


def test_after_many_updates_the_root_is_the_sum_and_no_empty_slot_is_drawn():
    rng = np.random.default_rng(0)
    slots = 7 * rng.integers(100, size=(100_000, 2))  # Some updates name one slot twice.
    priorities = (10 ** rng.uniform(-6, 6, slots.shape) * (rng.random(slots.shape) < 0.8)).astype(np.float32)
    tree, _ = jax.lax.scan(lambda tree, new: (tree.set(*new), None), SumTree.empty(1000), (slots, priorities))
    leaves = np.zeros(1000)
    leaves[slots.ravel()] = priorities.ravel()
    assert_allclose(tree.total, leaves.sum(), rtol=1e-6)
    assert tree.highest == priorities.max()
    assert (leaves[jax.jit(lambda: tree.draw(0, 500_000)[0])()] > 0).all()


def test_the_work_grows_with_the_logarithm_of_the_capacity():
    def operations(capacity):
        def draw_and_set(tree):
            return tree.set(*tree.draw(0, 32))

        program = jax.make_jaxpr(draw_and_set)(jax.eval_shape(lambda: SumTree.empty(capacity)))
        large = {
            eqn.primitive.name for eqn in program.eqns if any(v.aval.size > 32 * 16 for v in eqn.outvars)
        }
        assert large <= {"reshape", "scatter"}  # Neither copies: test_dqn.py checks the compiled loop.
        return len(program.eqns)

    few, more, most = map(operations, (16**3, 16**5, 16**7))
    assert most - more == more - few


def test_misuse_is_refused():
    with pytest.raises(ValueError, match="each slot must be at most 9"):
        SumTree.empty(10).set([12], [1])
    with pytest.raises(ValueError, match="each priority must be in"):
        SumTree.empty(10).set([1, 2], [1, -1])
    with pytest.raises(ValueError, match="every priority is 0"):
        SumTree.empty(10).draw(0, 1)
