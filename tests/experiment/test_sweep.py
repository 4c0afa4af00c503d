import threading

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose

import rljax
from rljax import placement
from rljax.agents import DQN
from rljax.envs import Masked
from rljax.experiment.statistics import mean_interval
from rljax.networks import MLP
from tests.toys import Loop, Settle, Spy

SMALL = DQN(network=MLP((8,)), learning_starts=50, batch_size=8, buffer_size=300)


def sweep(agent=SMALL, env="CartPole-v1", **changes):
    return rljax.sweep(agent, env, **{"seeds": 3, "steps": 1205, "reports": 10, "progress": False} | changes)


@pytest.fixture(scope="module")
def results():
    return sweep()


def test_seeds_are_kept_apart(results):
    assert results.scores.shape == results.faults.non_finite.shape == (1, 3)
    assert {metric.shape for metric in results.metrics.values()} == {(1, 3, 10)}
    assert results.steps == 1200
    assert results.report_steps.tolist() == list(range(120, 1201, 120))


@pytest.mark.slow_except("seeds1")
@pytest.mark.parametrize("seeds", [[2], [5, 2, 9, 0, 7, 8, 3, 4, 11]])
def test_a_seed_is_the_same_run_alone_and_in_any_sweep(results, seeds):
    alone, obs = rljax.train(2, SMALL, "CartPole-v1", 1205, reports=10), jnp.eye(4)
    for swept in (results, sweep(seeds=seeds)):
        index = swept.seeds.tolist().index(2)
        for name, metric in alone.metrics.items():
            assert_allclose(swept.metrics[name][0, index], metric, rtol=1e-4)
        assert_allclose(
            SMALL.action_values(swept.policy(seed=2).state, obs),
            SMALL.action_values(alone.state, obs),
            atol=1e-4,
        )
        assert swept.scores[0, index] == results.scores[0, 2]


@pytest.mark.slow
def test_a_second_call_compiles_nothing(compilations):
    first = sweep(SMALL.replace(batch_size=4))
    assert compilations()
    again = sweep(SMALL.replace(batch_size=4))
    sweep(
        SMALL.replace(batch_size=4, gamma=0.5),
        rljax.envs.make("CartPole-v1", gravity=3),
        steps=500,
        seeds=[7, 8, 9],
    )
    assert compilations() == 0
    assert (first.metrics["loss"] == again.metrics["loss"]).all()


def test_the_score_is_the_mean_return_or_the_users_own():
    assert sweep(Spy(), Loop(2.0, time_limit=7)).scores.tolist() == [[14] * 3]
    assert sweep(Spy(), Loop(), score=lambda key, run: run.state["steps"]).scores.tolist() == [[1200] * 3]
    assert "96 evaluation episodes were cut short" in str(sweep(Spy(), Loop()).summary())


def test_one_nan_seed_is_flagged_and_counted_and_spoils_no_other():
    class Fragile(Spy):
        def init(self, key, spec):
            return {"weight": jax.random.uniform(key)}

        def learn(self, state, key, block, clock, *, memory=None):
            return {"weight": jnp.where(state["weight"] == doomed, jnp.nan, state["weight"])}, {}

    def weights():
        return sweep(Fragile(), Loop(), seeds=5, score=lambda key, run: run.state["weight"])

    doomed = -1
    sound = weights().scores[0]
    doomed = sound[1]
    jax.clear_caches()
    with pytest.warns(rljax.DivergenceWarning, match="1 of 5 seeds"):
        results = weights()
    assert results.faults.non_finite.tolist() == [[False, True, False, False, False]]
    assert_allclose(results.scores[0], np.where(np.arange(5) == 1, np.nan, sound))
    summary = results.summary()
    assert (summary.seeds, summary.failed) == (4, 1)
    assert_allclose(summary.mean, np.delete(sound, 1).mean(), rtol=1e-6)


def test_misuse_is_reported_for_each_seed():
    with pytest.warns(RuntimeWarning, match="3 of 3 seeds have no score.*no_legal_action"):
        results = sweep(Spy(), Masked(Settle(time_limit=3), lambda obs: [obs == 0]))
    assert np.isnan(results.summary().mean)
    assert len(results.plot().axes) == 1


def test_the_interval_is_students():
    mean, stderr, low, high, _ = mean_interval([1, 2, 3, 4, 5])
    assert_allclose([mean, stderr, mean - low, high - mean], [3, 0.7071, 1.963, 1.963], atol=5e-4)
    assert np.isnan(mean_interval([3])[1:4]).all()
    assert_allclose(mean_interval(np.float32([10000, 10001, 10002])).stderr ** 2, 1 / 3)
    assert "undefined" in str(sweep(seeds=1).summary())


def test_the_picture_shows_the_mean_over_seeds(results, tmp_path):
    figure = results.plot(tmp_path / "curve.png", metric="loss", title="$5 and $6^")
    steps, mean = figure.axes[0].lines[0].get_data()
    assert_allclose(steps, results.report_steps)
    assert_allclose(mean, results.metrics["loss"][0].mean(0), rtol=1e-6)
    assert (tmp_path / "curve.png").read_bytes().startswith(b"\x89PNG")
    with pytest.raises(ValueError, match="Did you mean 'episode_return'"):
        results.plot(metric="episode_returns")


def test_progress_goes_to_standard_error_and_ends_full(capsys):
    sweep(progress=True)
    printed = capsys.readouterr()
    assert (printed.out, "100%" in printed.err) == ("", True)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"seeds": 0}, "seeds must be"),
        ({"seeds": [1, 1]}, "distinct"),
        ({"seeds": [1, -1]}, "each seed must be"),
        ({"steps": 5}, "less than one block"),
        ({"env": "Pendulum-v1"}, "discrete actions"),
        ({"score": lambda key, run: jnp.ones(2)}, "one number"),
    ],
)
def test_bad_calls_are_refused_before_compiling(changes, message, compilations, results):
    rljax.envs.make("Pendulum-v1")
    compilations()
    with pytest.raises(ValueError, match=message):
        sweep(**changes)
    assert compilations() == 0


def test_a_run_too_large_for_memory_is_refused_before_it_is_allocated(compilations):
    agent, env = DQN(buffer_size=1e9), rljax.envs.make("Pong-misc")  # Two frames of 30 * 40 * 3 floats each.
    key = jax.random.key(0)
    compilations()
    for call in (lambda: sweep(agent, env), lambda: rljax.train(key, agent, env, 100)):
        with pytest.raises(MemoryError, match=r"needs 28,812\.\d GB.*Lower buffer_size"):
            call()
    assert compilations() == 0


def test_groups_run_at_once_and_an_error_stops_the_rest():
    both_started, stopped = threading.Barrier(2, timeout=30), []

    def work(group, stop):
        both_started.wait()
        if group == 1:
            raise KeyboardInterrupt
        stopped.append(stop.wait(30))

    with pytest.raises(KeyboardInterrupt):
        placement.run_groups(work, [0, 1], 2)
    assert stopped == [True]
