import threading
import tracemalloc

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import rljax
from rljax import placement
from rljax.agents import DQN, PPO
from rljax.experiment import groups
from rljax.experiment.machine import Machine
from rljax.networks import MLP
from tests.toys import Loop, Spy

MB = 10**6


class Hoarder(Spy):
    """A megabyte of state, which acting does without."""

    def init(self, key, spec):
        return {"hoard": jax.random.uniform(key, (MB // 4,))}

    def learn(self, state, key, block, clock, *, memory=None):
        return state, {}

    def for_acting(self, state):
        return state["hoard"][0]


class Sprawler(Spy):
    """Next to no state, and four megabytes or more of work."""

    def learn(self, state, key, block, clock, *, memory=None):
        noise = jax.random.uniform(key, (1000, 1000))
        return state | {"draw": (noise @ (noise @ noise[0])).sum()}, {}


def sweep(agent, **changes):
    settings = {"seeds": 12, "steps": 8, "progress": False, "eval_episodes": 1}
    return rljax.sweep(agent, Loop(time_limit=2), **settings | changes)


@pytest.fixture
def most_alive(monkeypatch):
    """A function that gives the most runs that were on the devices at once."""
    alive, peak, lock, train = [0], [0], threading.Lock(), groups.Group.train

    def counted(group):
        with lock:
            alive[0] += group.course.lanes
            peak[0] = max(peak[0], alive[0])
        yield from train(group)
        with lock:
            alive[0] -= group.course.lanes

    monkeypatch.setattr(groups.Group, "train", counted)
    return lambda: peak[0]


@pytest.mark.parametrize("callback", [None, lambda report: None])
def test_seeds_run_in_as_many_waves_as_fit(most_alive, callback):
    results = sweep(Hoarder(), memory=5.5 * MB, callback=callback, steps=80)
    assert 1 <= most_alive() <= 5
    assert results.scores.tolist() == [[2] * 12]


@pytest.mark.slow
@pytest.mark.optimised
def test_work_space_counts_too(most_alive):
    sweep(Sprawler(), seeds=64, memory=36 * MB)
    assert 1 <= most_alive() <= 9
    with pytest.raises(
        MemoryError, match=r"With its work space, one run needs .* MB, but 2 MB .*Lower num_envs"
    ):
        sweep(Sprawler(), memory=2 * MB)


@pytest.mark.parametrize(
    ("agent", "changes", "advice"),
    [
        (DQN(buffer_size=1e6), {}, "Lower buffer_size"),
        (PPO(num_envs=1e6), {"steps": 1e9}, "Lower num_envs"),
        (PPO(network=MLP((2000, 2000))), {}, "largest array is run.state.*smaller network"),
        (PPO(), {"by_episode": 1e7}, "Lower by_episode"),
    ],
)
def test_a_run_that_cannot_fit_is_refused_with_the_setting_to_lower(agent, changes, advice, compilations):
    with pytest.raises(MemoryError, match=f"One run needs .* MB, but 5 MB can be used here.*{advice}"):
        sweep(agent, **{"memory": 5 * MB, "steps": 1e4} | changes)
    assert compilations() == 0


def test_results_that_cannot_fit_are_refused(compilations):
    with pytest.raises(MemoryError, match=r"Keeping the results needs.*checkpoint in place of keep='run'"):
        sweep(Hoarder(), seeds=1e7, keep="run")
    with pytest.raises(MemoryError, match=r"Keeping the results needs.*Lower seeds or reports"):
        sweep(Spy(), seeds=1e6, steps=1e9, reports=1e6)
    assert compilations() == 0


@pytest.mark.slow
def test_metrics_take_memory_by_the_report_and_not_by_the_step():
    def peak(steps):
        tracemalloc.start()
        results = sweep(Spy(), seeds=100, steps=steps, reports=100)
        assert results.metrics["episode_return"].nbytes == 40_000
        _, most = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        return most

    peak(800)
    assert peak(40_000) < 1.2 * peak(800)


@pytest.mark.slow
def test_repeated_sweeps_leave_nothing_behind():
    sweep(Hoarder(), seeds=2)
    before = placement.bytes_in(jax.live_arrays())
    for _ in range(100):
        sweep(Hoarder(), seeds=2)
    assert placement.bytes_in(jax.live_arrays()) <= before + 1000


@pytest.mark.parametrize("room", [1, 5, 1000])
@pytest.mark.parametrize(("threads", "devices"), [(1, 1), (2, 1), (6, 1), (1, 4)])
@pytest.mark.parametrize("runs", [1, 3, 16, 17, 100])
def test_groups_fit_and_keep_the_cores_busy(threads, devices, runs, room):
    lanes = Machine((jax.devices("cpu")[0],) * devices, threads, room, 10**9).lanes_for(runs, 1, None)
    width, remainder = divmod(lanes, devices)
    assert not remainder
    assert 1 <= width <= min(8, -(-runs // (min(threads, room) * devices)))
    assert min(threads, room) * width <= room


@pytest.mark.parametrize(
    ("groups_file", "files", "limit"),
    [
        ("0::/job/step\n", {"job/step/memory.max": "max\n", "job/memory.max": "4000\n"}, 4000),
        ("4:memory:/docker/a\n0::/\n", {"memory/memory.limit_in_bytes": "2000\n"}, 2000),
        ("0::/\n", {}, np.inf),
    ],
)
def test_a_containers_limit_is_found(tmp_path, groups_file, files, limit):
    for name, text in {
        "proc/self/cgroup": groups_file,
        **{f"sys/fs/cgroup/{x}": files[x] for x in files},
    }.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert min(placement.memory._container_limits(tmp_path), default=jnp.inf) == limit
