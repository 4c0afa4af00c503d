"""What earlier releases saved still opens. `expected.json` holds what they computed before saving."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import rljax
from rljax.storage.folders import FORMAT
from tests.storage.fixtures import learnt, the_sweep


@pytest.fixture(params=range(1, FORMAT + 1))
def saved(request, tmp_path):
    folder = shutil.copytree(Path(__file__).parent / f"format-{request.param}", tmp_path / "saved")
    return folder, json.loads((folder / "expected.json").read_text())


def test_a_run_and_its_policy_open_and_the_run_trains_on(saved):
    folder, expected = saved
    run = rljax.load(folder / "run")
    for holder in (run, rljax.load(folder / "policy")):
        values = holder.agent.action_values(holder.state, np.float32(expected["obs"]))
        assert_allclose(values, expected["action_values"], atol=1e-5)
    assert (run.env.params.gravity, rljax.resume(run, 20).steps) == (5, 60)


def test_every_agents_run_opens(saved):
    folder, expected = saved
    results = rljax.load(folder / "agents")
    assert results.labels == list(expected["agents"])
    assert_allclose(
        [learnt(results.run(0, i).policy) for i in range(len(results.labels))],
        list(expected["agents"].values()),
    )


def test_a_sweeps_checkpoint_is_extended(saved):
    folder, expected = saved
    assert rljax.load(folder / "sweep").metrics["eval_return"].tolist() == expected["sweep"]
    extended, fresh = the_sweep(folder / "sweep", 80), the_sweep(None, 80)
    assert extended.metrics["eval_return"][..., :2].tolist() == expected["sweep"]
    assert_allclose(learnt(extended.policy(1, 1)), learnt(fresh.policy(1, 1)), rtol=1e-5)
