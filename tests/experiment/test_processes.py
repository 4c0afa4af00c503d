"""Sweeps that are killed, run out of disk, or span devices and hosts."""

import json
import os
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import rljax
from tests.experiment import child

pytestmark = [
    pytest.mark.slow,
    pytest.mark.optimised,
    pytest.mark.skipif(jax.default_backend() != "cpu", reason="The children run on CPU."),
]


@pytest.fixture(scope="module")
def start(tmp_path_factory):
    cache = {"JAX_COMPILATION_CACHE_DIR": str(tmp_path_factory.mktemp("compiled"))}
    cache["JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS"] = "0"
    started = []

    def start(**options):
        command = [sys.executable, "-m", "tests.experiment.child", json.dumps(options, default=str)]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        started.append(
            subprocess.Popen(command, cwd=Path(__file__).parents[2], env=os.environ | cache, **pipes)
        )
        return started[-1]

    yield start
    for process in started:
        process.kill()
        process.communicate()


def finish(process, status=0):
    errors = process.communicate(timeout=600)[1]
    assert process.returncode == status, errors
    return errors


def assert_same(file, expected, compare=assert_array_equal):
    with np.load(file) as found:
        assert set(found) == {"trained", *expected}
        for name, array in expected.items():
            compare(found[name], array, err_msg=name)
        return int(found["trained"])


def wait_for(condition, process):
    while not condition():
        assert process.poll() is None, process.communicate()[1]
        time.sleep(0.001)


def saved_blocks(folder):
    return sum(json.loads(index.read_bytes())["blocks"] for index in folder.glob("groups/*/rljax.json"))


def half_written(folder):
    """Arrays that no index names yet, or any more."""
    indexes = [path.read_text() for path in folder.glob("groups/*/rljax.json")]
    names = {name for group in folder.glob("groups/*") for name in os.listdir(group) if "arrays" in name}
    return {name for name in names if not any(name in index for index in indexes)}


def test_ten_kills_at_random_moments_change_no_bit(start, tmp_path):
    call = {"steps": 120_000, "reports": 300, "checkpoint": tmp_path / "sweep", "checkpoint_seconds": 0}
    folder, random, torn, progress = call["checkpoint"], np.random.default_rng(0), 0, [0]
    for kill in range(10):
        leftovers, process = half_written(folder), start(**call)
        wait_for(lambda: saved_blocks(folder) > progress[-1], process)
        time.sleep(random.uniform(0, 0.15))
        if kill % 2:
            wait_for(lambda old=leftovers: half_written(folder) - old, process)
        process.kill()
        finish(process, -signal.SIGKILL)
        torn += bool(half_written(folder) - leftovers)
        progress.append(saved_blocks(folder))
    assert torn >= 2
    finish(start(**call | {"checkpoint_seconds": None}, out=tmp_path / "out.npz"))
    assert progress == sorted(set(progress))
    assert_same(tmp_path / "out.npz", child.everything(child.sweep(steps=120_000, reports=300, keep="run")))


def test_a_second_process_is_refused_and_ctrl_c_saves(start, tmp_path):
    call = {"steps": 1e9, "reports": 1e6, "checkpoint": tmp_path, "checkpoint_seconds": 1e6}
    process = start(**call, announce=True)
    assert process.stdout.readline() == "training\n"
    with pytest.raises(BlockingIOError, match=f"Another process or call is writing to {tmp_path}"):
        child.sweep(**call)
    assert saved_blocks(tmp_path) == 0
    process.send_signal(signal.SIGINT)
    assert "KeyboardInterrupt" in finish(process, -signal.SIGINT)
    assert saved_blocks(tmp_path) >= 100
    with pytest.raises(rljax.CheckpointError, match="has not finished"):
        rljax.load(tmp_path)


def test_a_disk_that_takes_no_more_gives_a_clear_error_and_loses_nothing(start, tmp_path):
    folder = tmp_path / "sweep"
    first = child.sweep(checkpoint=folder)
    before = {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}
    errors = finish(start(checkpoint=folder, steps=1200, reports=12, largest_file=4096), status=1)
    assert f"OSError: Could not save to {folder}" in errors.splitlines()[-1]
    assert "File too large" in errors.splitlines()[-1]
    assert {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()} == before
    assert_array_equal(rljax.load(folder).scores, first.scores)


def close(found, expected, err_msg):
    assert_allclose(found, expected, rtol=2e-3, atol=1e-5, err_msg=err_msg)


@pytest.fixture(scope="module")
def on_one_device():
    return child.everything(child.sweep(keep="run"))


def test_four_devices_agree_with_one(start, tmp_path, on_one_device):
    call = {"checkpoint": tmp_path / "sweep", "steps": 300, "reports": 3}
    finish(start(cpu_devices=4, out=tmp_path / "out.npz", keep="run"))
    assert assert_same(tmp_path / "out.npz", on_one_device, close) == 9

    finish(start(cpu_devices=4, **call))
    index = json.loads(next(call["checkpoint"].glob("groups/*/rljax.json")).read_bytes())
    assert index["lanes"] % 4 == 0
    for name, array in child.everything(child.sweep(checkpoint=call["checkpoint"])).items():
        close(array, on_one_device[name], name)


def cluster(start, first, second):
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    return [start(cluster=(address, rank), **options) for rank, options in enumerate((first, second))]


def test_two_processes_share_the_runs_and_agree_with_one(start, tmp_path, on_one_device):
    outs = [tmp_path / "0.npz", tmp_path / "1.npz"]
    for process in cluster(start, *({"out": out, "checkpoint": tmp_path / "sweep"} for out in outs)):
        finish(process)
    trained = [assert_same(out, on_one_device, close) for out in outs]
    assert sum(trained) == 9
    assert min(trained) >= 3


@pytest.mark.parametrize(
    ("second", "message"),
    [({"seeds": 4}, "different arguments"), ({"checkpoint": "elsewhere"}, "Process 1 cannot see")],
)
def test_processes_that_disagree_both_say_so(start, tmp_path, second, message):
    first = {"checkpoint": tmp_path / "sweep"}
    second = first | {name: tmp_path / x if name == "checkpoint" else x for name, x in second.items()}
    for process in cluster(start, first, second):
        assert message in finish(process, status=1)


OWN_MESH = """
import jax, numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec
jax.config.update("jax_num_cpu_devices", 2)
import rljax

train = jax.vmap(lambda seed: rljax.train(seed, rljax.agents.Sarsa(), "RandomWalk", 200).metrics["episodes"])
seeds, by_seed = np.arange(4, dtype=np.uint32), PartitionSpec("seeds")
expected = jax.jit(train)(seeds)
assert len(np.unique(expected, axis=0)) == 4
for devices in (1, 2):
    mesh = Mesh(jax.devices()[:devices], "seeds")
    sharded = jax.device_put(seeds, NamedSharding(mesh, by_seed))
    mapped = jax.shard_map(train, mesh=mesh, in_specs=by_seed, out_specs=by_seed, check_vma=False)
    for work in (train, mapped):
        np.testing.assert_array_equal(jax.jit(work)(sharded), expected)
"""


def test_train_runs_on_the_users_own_mesh():
    subprocess.run([sys.executable, "-c", OWN_MESH], check=True)
