import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

from rljax.replay import Ring, minibatches


def test_only_written_slots_are_drawn_and_equally():
    drawn = Ring.empty(0.0, 100).add(jnp.array([1.0, 2, 3])).sample(0, 30_000)
    values, counts = np.unique(drawn, return_counts=True)
    assert values.tolist() == [1, 2, 3]
    assert stats.chisquare(counts).pvalue > 1e-3


def test_a_large_ring_is_sampled_uniformly():
    size = 1_000_003
    drawn = Ring.empty(0, size).add(jnp.arange(size)).sample(1, 100_000)
    assert stats.kstest(np.asarray(drawn) / size, "uniform").pvalue > 1e-3


def test_a_batch_wraps_around_the_end():
    ring = Ring.empty(0, 5).add(jnp.array([1, 2, 3])).add(jnp.array([4, 5, 6]))
    assert set(ring.sample(0, 200).tolist()) == {2, 3, 4, 5, 6}
    assert set(ring.add(jnp.array([7, 8])).sample(0, 200).tolist()) == {4, 5, 6, 7, 8}


def test_every_dtype_comes_back_bit_for_bit():
    rng = np.random.default_rng(0)
    record = {
        "real": np.array([1e-42, -0.0, np.nan, np.inf, 0.1], np.float32),
        "whole": np.int32(-(2**31) + 1),
        "flag": np.True_,
        "bitmap": rng.random((3, 7)) < 0.5,
        "frame": rng.integers(256, size=(2, 3), dtype=np.uint8),
        "half": np.float16(0.1),
        "nothing": None,
    }
    drawn = Ring.empty(record, 4).add(jax.tree.map(lambda x: x[None], record)).sample(0, 1)
    for before, after in zip(jax.tree.leaves(record), jax.tree.leaves(drawn), strict=True):
        assert (after.dtype, after.shape[1:]) == (before.dtype, before.shape)
        assert np.asarray(after).tobytes() == before.tobytes()


def test_misuse_is_refused():
    ring = Ring.empty(jnp.zeros(2), 3)
    with pytest.raises(ValueError, match="empty ring"):
        ring.sample(0, 1)
    with pytest.raises(ValueError, match="Cannot add 4"):
        ring.add(jnp.zeros((4, 2)))
    with pytest.raises(ValueError, match="Expected a batch"):
        ring.add(jnp.zeros(2))


@pytest.mark.parametrize(("groups", "size"), [(1, 7), (7, 1), (4, 128), (3, 35)])
def test_each_epoch_deals_every_sample_once(groups, size):
    order = np.asarray(minibatches.shuffle(jax.random.key(0), 5, groups, size))
    assert order.shape == (5, groups, size)
    assert (np.sort(order.reshape(5, -1)) == np.arange(groups * size)).all()


def test_minibatches_mix_like_a_uniform_shuffle():
    epochs, groups, size = 20_000, 4, 16
    order = np.asarray(minibatches.shuffle(jax.random.key(1), epochs, groups, size))
    group_of = np.argsort(order.reshape(epochs, -1)) // size
    assert stats.chisquare(np.bincount(group_of[:, 5])).pvalue > 1e-3
    together = (group_of[:, 1:] == group_of[:, :1]).mean(0)
    np.testing.assert_allclose(together, (size - 1) / (groups * size - 1), atol=0.025)


def test_sequences_stop_at_the_write_head_and_keep_to_their_stream():
    def pairs(capacity, stride):
        ring = Ring.empty(0, capacity).add(jnp.arange(1, 4)).add(jnp.arange(4, 7))
        slots, exists = ring.sequences(ring.draw(0, 200), 2, stride)
        return set(map(tuple, ring.read(slots).T[exists[1]].tolist()))

    assert pairs(4, stride=1) == {(3, 4), (4, 5), (5, 6)}
    assert pairs(5, stride=3) == {(2, 5), (3, 6)}
    assert pairs(100, stride=3) == {(1, 4), (2, 5), (3, 6)}


def test_with_a_memory_minibatches_are_whole_sequences_beside_their_own_rows():
    block, memory = jnp.arange(18).reshape(3, 6), 10 * jnp.arange(6)
    _, (batches, memories) = minibatches.scan(
        lambda *given: (0, given[1:]), 0, jax.random.key(0), block, 2, 3, memory
    )
    assert batches.shape == (6, 3, 2)
    assert (batches == memories[:, None] // 10 + 6 * np.arange(3)[:, None]).all()
    assert (np.sort(memories.reshape(2, 6)) == memory).all()


@pytest.mark.parametrize(("steps", "width", "at_once"), [(6, 10, 6), (6, 10_000, 3), (7, 10_000, 1)])
def test_chunks_cover_a_block_in_order(steps, width, at_once):
    block = jnp.arange(steps * 2 * width).reshape(steps, 2, width)
    firsts, lengths = minibatches.in_chunks(lambda x, _: (x[..., 0], jnp.full(len(x), len(x))), block, None)
    assert (firsts == block[..., 0]).all()
    assert lengths.tolist() == [at_once] * steps
