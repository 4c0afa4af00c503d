"""A batch taken in pieces gives what it would whole."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import rljax
from rljax import dp, placement
from rljax.experiment import groups, programs


@pytest.fixture
def tiny_cache(monkeypatch):
    monkeypatch.setattr(placement.pieces, "_PIECE_BYTES", 300)


@pytest.mark.parametrize(("size", "widest", "width"), [(7, 3, 3), (7, 5, 4), (7, 7, 7), (3, 0, 1)])
def test_pieces_are_equal_and_cover_the_batch(size, widest, width):
    seen = set()

    def work(piece):
        seen.add(len(piece["x"]))
        return 2 * piece["x"], piece["y"].sum(1)

    batch = {"x": np.arange(size), "y": np.arange(2 * size).reshape(size, 2)}
    doubled, sums = placement.in_pieces(work, batch, widest)
    assert seen == {width}
    assert doubled.tolist() == list(range(0, 2 * size, 2))
    assert sums.tolist() == list(range(1, 4 * size, 4))


def test_nested_vmaps_and_shared_arguments_keep_their_meaning(tiny_cache):
    rng = np.random.default_rng(0)
    matrices, vectors = rng.random((7, 5, 5), np.float32), rng.random((2, 5), np.float32)
    product = jax.vmap(jax.vmap(placement.in_cache(jnp.dot), (0, None)), (None, 0))
    assert "dynamic_slice" in str(jax.make_jaxpr(product)(matrices, vectors))
    np.testing.assert_allclose(product(matrices, vectors), np.einsum("mij,vj->vmi", matrices, vectors), 1e-5)


@pytest.mark.parametrize("mapped", [jax.vmap, rljax.spread])
def test_models_solved_in_pieces_have_their_own_values_and_gradients(tiny_cache, mapped):
    """With one action, V = (I - γP)⁻¹ r."""
    rng = np.random.default_rng(0)
    chances, rewards = rng.dirichlet(np.ones(4), (7, 4, 1)), rng.random((7, 4, 1))
    inverses = np.linalg.inv(np.eye(4) - 0.9 * chances[:, :, 0])

    @mapped
    def values(chances, rewards):
        return dp.value_iteration(dp.MDP.from_dense(chances, rewards, 0.9)).values

    np.testing.assert_allclose(values(chances, rewards), (inverses @ rewards)[..., 0], rtol=1e-4)
    if mapped is jax.vmap:
        gradient = jax.grad(lambda rewards: values(chances, rewards).sum())(rewards)
        np.testing.assert_allclose(gradient[..., 0], inverses.sum(1), rtol=1e-4)


def test_short_report_windows_share_a_call_and_keep_their_own_totals(monkeypatch):
    """Each step pays 1 and an episode lasts 7, so a window of 10 steps ends one or two."""
    calls, advance = [], programs.Programs.advance
    monkeypatch.setattr(programs.Programs, "advance", lambda *given: calls.append(1) or advance(*given))
    monkeypatch.setattr(groups, "_CALL_SECONDS", 1e9)
    env = rljax.envs.from_mdp(dp.MDP.from_dense([[[1.0]]], [1.0], 0.9), time_limit=7)
    results = rljax.sweep(rljax.agents.QLearning(), env, seeds=1, steps=1000, reports=100, progress=False)
    assert len(calls) < 10
    assert results.metrics["episodes"][0, 0].tolist() == np.diff(np.arange(0, 1001, 10) // 7).tolist()
    assert (results.metrics["episode_return"] == 7).all()


def test_a_checkpoint_that_stopped_on_a_new_windows_end_goes_on(monkeypatch, tmp_path):
    """Calls of 1 and 16 blocks stop it at step 17, where the second sweep's first report falls."""
    settings = {"seeds": 1, "progress": False, "checkpoint": tmp_path, "checkpoint_seconds": 0}
    env = rljax.envs.from_mdp(dp.MDP.from_dense([[[1.0]]], [1.0], 0.9), time_limit=7)
    monkeypatch.setattr(groups, "_CALL_SECONDS", 1e9)
    train = groups.Group.train

    def twice(group):
        yield from itertools.islice(train(group), 2)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(groups.Group, "train", twice)
        with pytest.raises(KeyboardInterrupt):
            rljax.sweep(rljax.agents.QLearning(), env, steps=68, reports=1, **settings)
    init = groups.Course.__init__
    monkeypatch.setattr(groups.Course, "__init__", lambda *given: init(*given, blocks_per_call=100))
    results = rljax.sweep(rljax.agents.QLearning(), env, steps=68, reports=4, **settings)
    assert results.metrics["episodes"][0, 0].tolist() == np.diff(np.arange(0, 69, 17) // 7).tolist()
