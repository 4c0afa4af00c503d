"""Periodic evaluation and callbacks."""

import threading

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import rljax
from rljax.agents import DQN
from rljax.experiment import groups
from rljax.networks import MLP
from tests.toys import Loop, Spy, leaves_equal

AGENT = DQN(network=MLP((8,)), learning_starts=50, batch_size=8, buffer_size=300, normalise_obs=True)


def sweep(agent=AGENT, env="CartPole-v1", **changes):
    return rljax.sweep(agent, env, **{"seeds": 3, "steps": 600, "progress": False, "keep": "run"} | changes)


def test_looking_changes_nothing_that_is_learnt():
    quiet, watched = sweep(reports=1), sweep(eval_every=10, callback=lambda report: None)
    assert watched.metrics["eval_return"].shape == (1, 3, 60)
    for seed in range(3):
        assert leaves_equal(quiet.run(seed).own_part(), watched.run(seed).own_part())
    assert_array_equal(watched.metrics["eval_return"][..., -1], quiet.scores)


def test_an_evaluation_is_the_score_of_a_sweep_that_ends_there():
    watched = sweep(eval_every=255)
    assert watched.report_steps.tolist() == [250, 510, 600]
    assert_array_equal(watched.metrics["eval_return"][..., 1], sweep(steps=510).scores)


def test_how_a_window_is_cut_into_calls_changes_no_bit(monkeypatch):
    whole = sweep(reports=3)
    monkeypatch.setattr(groups, "_CALL_SECONDS", 0)
    for name, metric in sweep(reports=3).metrics.items():
        assert_array_equal(metric, whole.metrics[name])


def test_the_callback_gets_each_settings_reports_in_order_on_the_callers_thread():
    reports, threads = [], set()

    def callback(report):
        reports.append(report)
        threads.add(threading.get_ident())

    grid = {"env.reward": [1, 2, 3]}
    results = sweep(Spy(), Loop(time_limit=100), seeds=11, reports=5, grid=grid, callback=callback)
    assert threads == {threading.get_ident()}
    for i, label in enumerate(["env.reward=1", "env.reward=2", "env.reward=3"]):
        own = [report for report in reports if report.label == label]
        assert [report.steps for report in own] == [120, 240, 360, 480, 600]
        assert own[0].seeds.tolist() == list(range(11))
        returns = np.stack([report.metrics["episode_return"] for report in own], axis=1)
        assert_array_equal(returns, results.metrics["episode_return"][i])
        assert own[0].means == {"episodes": 0}  # No episode has ended, and that is not a return of 0.
        assert_allclose(own[1].means["episode_return"], 100 * (i + 1))


def test_with_a_callback_all_the_groups_stay_level(monkeypatch):
    order, train = [], groups.Group.train

    def spy(group):
        for blocks in train(group):
            order.append((threading.get_ident(), len(group.reports)))
            yield blocks

    monkeypatch.setattr(groups.Group, "train", spy)
    sweep(Spy(), Loop(time_limit=100), seeds=64, reports=3, callback=lambda report: None)
    for thread in {thread for thread, _ in order}:
        made = [reports for own, reports in order if own == thread]
        assert max(np.maximum.accumulate(made) - made) <= 1


def test_an_error_in_the_callback_ends_the_sweep():
    with pytest.raises(ZeroDivisionError):
        sweep(Spy(), Loop(time_limit=100), steps=1e12, reports=1e6, callback=lambda report: 1 / 0)
