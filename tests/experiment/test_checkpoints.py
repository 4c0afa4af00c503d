import json
import shutil

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import rljax
from rljax import CheckpointError, placement
from rljax.experiment import checkpoints, groups
from tests.experiment.child import everything, sweep
from tests.toys import Loop, Spy, leaves_equal


def assert_same(results, expected):
    found = everything(results)
    assert found.keys() == expected.keys()
    for name, array in expected.items():
        assert_array_equal(found[name], array, err_msg=name)


def files(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture(scope="module")
def alone():
    return everything(sweep(keep="run"))


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    sweep(checkpoint=(folder := tmp_path_factory.mktemp("finished")))
    return folder


@pytest.fixture
def folder(finished, tmp_path):
    return shutil.copytree(finished, tmp_path / "sweep")


def interrupt_at(monkeypatch, blocks):
    """Stop as a kill would, just after a group has been saved at this many blocks."""
    save = checkpoints.Checkpoint.save

    def save_and_stop(self, group):
        if group.blocks == blocks or (group.first and group.blocks == 2):
            save(self, group)
        if group.blocks >= blocks:
            raise KeyboardInterrupt

    monkeypatch.setattr(checkpoints.Checkpoint, "save", save_and_stop)
    monkeypatch.setattr(groups, "_CALL_SECONDS", 0)


@pytest.mark.parametrize("blocks", [3, 10, 60], ids=["within a report", "at a report", "before scoring"])
def test_the_same_call_goes_on_where_it_stopped(tmp_path, monkeypatch, alone, blocks):
    with monkeypatch.context() as patch:
        interrupt_at(patch, blocks)
        with pytest.raises(KeyboardInterrupt):
            sweep(checkpoint=tmp_path, checkpoint_seconds=0)
    assert_same(sweep(checkpoint=tmp_path), alone)


def test_a_finished_sweep_is_read_back_without_training(folder, alone, monkeypatch):
    monkeypatch.setattr(groups.Group, "train", None)
    told = []
    assert_same(sweep(checkpoint=folder, callback=told.append), alone)
    assert_same(sweep(checkpoint=str(folder), keep="run", steps=6e2, seeds=np.arange(3)), alone)
    assert_same(rljax.load(folder), alone)
    assert not told


def test_a_larger_budget_extends_it_on_a_machine_of_any_size(folder, monkeypatch):
    expected, told, short = everything(sweep(steps=1000, reports=10, keep="run")), [], rljax.load(folder)
    monkeypatch.setattr(placement, "cores", lambda: 7)
    assert_same(sweep(checkpoint=folder, steps=1000, reports=10, callback=told.append), expected)
    assert {report.steps for report in told} == {700, 800, 900, 1000}
    assert sweep(checkpoint=folder, steps=2000, reports=4).report_steps.tolist()[8:] == [
        900,
        1000,
        1500,
        2000,
    ]
    with pytest.raises(CheckpointError, match="trained further"):
        short.run(0)


def test_a_budget_can_shrink_to_what_was_reached_and_no_further(tmp_path, monkeypatch, alone):
    with monkeypatch.context() as patch:
        interrupt_at(patch, 3)
        with pytest.raises(KeyboardInterrupt):
            sweep(checkpoint=tmp_path, checkpoint_seconds=0, steps=1e9)
    assert_same(sweep(checkpoint=tmp_path), alone)
    with pytest.raises(CheckpointError, match="has reached 600 steps, but the budget is 500"):
        sweep(checkpoint=tmp_path, steps=500)


def test_results_say_if_an_extension_or_finer_reports_are_still_wanting(folder, monkeypatch):
    with pytest.warns(RuntimeWarning, match="keeps the 6 reports"):
        sweep(checkpoint=folder, reports=20)
    interrupt_at(monkeypatch, 63)
    monkeypatch.setattr(placement, "cores", lambda: 1)
    with pytest.raises(KeyboardInterrupt):
        sweep(checkpoint=folder, checkpoint_seconds=0, steps=1200)
    with pytest.warns(RuntimeWarning, match="before an extension .* that has not finished"):
        assert rljax.load(folder).steps == 600


def test_a_seeds_run_trains_on_as_the_sweep_would(folder):
    further = rljax.resume(rljax.load(folder).run(2, {"gamma": 0.9}), 300)
    expected = sweep(checkpoint=folder, steps=900).run(2, {"gamma": 0.9})
    assert further.steps == 900
    assert not rljax.testing.compare.differences(further.state.params, expected.state.params, 1e-4)
    assert leaves_equal(further.streams, expected.streams)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"grid": {"gamma": [0.5, 0.8, 1]}}, r"agent.gamma is 0.9 there and 0.8 here \(.*gamma=0.8\)"),
        ({"grid": {"gamma": [0.5, 0.9]}}, "3 settings there and 2 here"),
        (
            {"grid": {"gamma": [0.5, 0.9, 1], "network.hidden": [(9,)]}},
            r"network.hidden\[0\] is 8 there and 9",
        ),
        ({"grid": {"gamma": [0.5, 0.9, 1], "env.time_limit": [9]}}, "env.time_limit is 20 there and 9 here"),
        ({"seeds": 4}, r"seeds is \(0, 1, 2\) there and \(0, 1, 2, 3\) here"),
        ({"eval_episodes": 5}, "eval_episodes is 4 there and 5 here"),
        ({"score": lambda key, run: 1.0}, "score is None there and <lambda> here"),
    ],
)
def test_other_settings_are_refused_by_name(folder, changes, message, compilations):
    before = files(folder)
    with pytest.raises(CheckpointError, match=f"{folder} holds another sweep.*{message}"):
        sweep(checkpoint=folder, **changes)
    assert (files(folder), compilations()) == (before, 0)


def test_the_users_own_code_is_known_again_by_its_constants(tmp_path):
    def scored(factor):
        def score(key, run):
            return factor * run.state["steps"]

        return rljax.sweep(Spy(), Loop(), seeds=2, steps=16, score=score, checkpoint=tmp_path, progress=False)

    assert scored(2).scores.tolist() == scored(2).scores.tolist() == [[32, 32]]
    with pytest.raises(CheckpointError, match=r"score.factor is 2 there and 3 here"):
        scored(3)


def cut_in_half(path):
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])


def flip_a_bit(path):
    data = bytearray(path.read_bytes())
    data[len(data) // 2] ^= 1
    path.write_bytes(data)


@pytest.mark.parametrize("damage", [cut_in_half, flip_a_bit, lambda path: path.unlink()])
@pytest.mark.parametrize("part", ["arrays", "settings"])
def test_damage_is_refused_by_name_and_nothing_is_overwritten(folder, damage, part, alone):
    group = max(folder.glob("groups/*"))
    largest = max((path for path in group.glob("*/**/*") if path.is_file()), key=lambda x: x.stat().st_size)
    damage(largest if part == "arrays" else folder / "rljax.json")
    before = files(folder)
    with pytest.raises(CheckpointError, match=f"{group if part == 'arrays' else folder}.* damaged"):
        sweep(checkpoint=folder, steps=1200)
    assert files(folder) == before
    if part == "arrays":
        shutil.rmtree(group)  # As the message advises.
        assert_same(sweep(checkpoint=folder), alone)


def test_a_group_from_elsewhere_is_refused(folder, tmp_path):
    sweep(checkpoint=tmp_path / "other", seeds=[3, 4, 5])
    shutil.rmtree(folder / "groups/0-0")
    shutil.copytree(tmp_path / "other/groups/0-0", folder / "groups/0-0")
    with pytest.raises(CheckpointError, match="belongs to another sweep"):
        sweep(checkpoint=folder)


def test_a_folder_of_other_things_is_left_alone(tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    for path in (tmp_path, tmp_path / "notes.txt"):
        with pytest.raises(CheckpointError, match="Choose a new or empty folder"):
            sweep(checkpoint=path)
    assert files(tmp_path) == {tmp_path / "notes.txt": b"mine"}


def test_a_refused_call_leaves_its_folder_free(tmp_path, alone):
    with pytest.raises(MemoryError):
        sweep(checkpoint=tmp_path, grid={"buffer_size": [1e6]}, memory=1e6)
    assert_same(sweep(checkpoint=tmp_path), alone)


def test_the_folder_states_its_format_settings_and_versions(finished):
    index = json.loads((finished / "rljax.json").read_text())
    assert index["format"] == 1
    assert index["versions"]["numpy"] == np.__version__
    assert index["settings"][1]["agent"]["with"]["gamma"] == 0.9
