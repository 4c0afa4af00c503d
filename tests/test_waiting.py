"""Nothing is compiled twice: not by a repeated command, and not by a repeated call."""

import functools
import os
import subprocess
import sys

import jax
import numpy as np
import pytest

import rljax
from rljax import agents, bandits, dp, linear
from rljax.cli import cache, main

CACHE_SETTINGS = (
    "jax_compilation_cache_dir",
    "jax_enable_compilation_cache",
    "jax_compilation_cache_max_size",
    "jax_persistent_cache_min_compile_time_secs",
)


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """Where the cache belongs. JAX's settings start from their defaults, and are put back."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    before = {name: getattr(jax.config, name) for name in CACHE_SETTINGS}
    for name, default in zip(CACHE_SETTINGS, (None, True, -1, 1.0), strict=True):
        monkeypatch.delenv(name.upper(), raising=False)
        jax.config.update(name, default)
    yield tmp_path / "rljax"
    for name, value in before.items():
        jax.config.update(name, value)


def test_the_cache_is_private_and_bounded(folder):
    cache.reuse_compilations()
    assert jax.config.jax_compilation_cache_dir == str(folder)
    assert folder.stat().st_mode & 0o777 == 0o700
    assert 0 < jax.config.jax_compilation_cache_max_size <= 2**30


@pytest.mark.parametrize("base", ["", "relative"])
def test_without_a_usable_variable_the_cache_is_under_the_home(folder, monkeypatch, tmp_path, base):
    monkeypatch.setenv("XDG_CACHE_HOME", base)
    monkeypatch.setenv("HOME", str(tmp_path))
    cache.reuse_compilations()
    assert jax.config.jax_compilation_cache_dir == str(tmp_path / ".cache" / "rljax")


@pytest.mark.parametrize(
    ("name", "value"), [("jax_compilation_cache_dir", "mine"), ("jax_enable_compilation_cache", False)]
)
def test_a_users_own_choice_of_cache_stands(folder, name, value):
    jax.config.update(name, value)
    before = [getattr(jax.config, setting) for setting in CACHE_SETTINGS]
    cache.reuse_compilations()
    assert [getattr(jax.config, setting) for setting in CACHE_SETTINGS] == before
    assert not folder.exists()


def test_a_users_own_bound_stands(folder, monkeypatch):
    monkeypatch.setenv("JAX_COMPILATION_CACHE_MAX_SIZE", "5000")
    jax.config.update("jax_compilation_cache_max_size", 5000)
    cache.reuse_compilations()
    assert jax.config.jax_compilation_cache_dir == str(folder)
    assert jax.config.jax_compilation_cache_max_size == 5000


@pytest.mark.parametrize("trouble", ["a file", "open to all", "open to a group", "another's", "read-only"])
def test_an_unsafe_or_unusable_folder_is_left_alone(folder, monkeypatch, trouble):
    if trouble == "a file":
        folder.touch()
    else:
        folder.mkdir()
        folder.chmod({"open to all": 0o707, "open to a group": 0o770}.get(trouble, 0o700))
    if trouble == "another's":
        monkeypatch.setattr(os, "getuid", lambda: folder.stat().st_uid + 1)
    if trouble == "read-only":  # File modes do not stop root, who may be running this.
        monkeypatch.setattr(os, "access", lambda *_: False)
    cache.reuse_compilations()
    assert jax.config.jax_compilation_cache_dir is None


def test_calling_main_from_python_changes_no_setting(folder):
    assert main(["list", "models"]) == 0
    assert jax.config.jax_compilation_cache_dir is None


def run_command(words, **variables):
    command = [sys.executable, *words.split()]
    return subprocess.run(command, env=os.environ | variables, capture_output=True, text=True, check=True)


@pytest.mark.slow
def test_a_repeated_command_reuses_its_programs_and_prints_the_same(folder, tmp_path):
    words = f"-m rljax train qlearning --env FrozenLake-v1 --seeds 2 --steps 500 --plot {tmp_path}/curve.png"
    first, second = (run_command(words, JAX_LOG_COMPILES="1") for _ in range(2))
    for program in ("_advance", "_finish"):
        hit = f"Persistent compilation cache hit for 'jit_{program}'"
        assert hit not in first.stderr
        assert hit in second.stderr
    assert first.stdout == second.stdout


def test_help_imports_no_jax_and_makes_no_folder(folder):
    imported = run_command("-X importtime -m rljax --help").stderr.split()
    assert "rljax.cli" in imported
    assert not {"jax", "jaxlib", "numpy"} & set(imported)
    assert not folder.exists()


@functools.cache
def cart_pole():
    return rljax.envs.make("CartPole-v1")  # Making it asks for the shape of an observation.


def _train(n):
    agent = agents.PPO(learning_rate=1e-3 / n, unroll=4, minibatches=2, network=rljax.networks.MLP((4,)))
    run = rljax.train(n, agent, cart_pole(), steps=256 * n, reports=2)
    rljax.evaluate(n, rljax.resume(run, steps=256 * n, reports=2), episodes=2)
    rljax.collect(n, run.policy, cart_pole(), steps=8)


def _sweep(n):
    agent = agents.QLearning(epsilon=0.1 * n, gamma=1 - 0.1 * n)
    rljax.sweep(agent, "FrozenLake-v1", seeds=[n, n + 5], steps=20 * n, reports=n, progress=False)


def _plan(n):
    mdp = dp.problems.random_mdp(20, 2, 3, gamma=1 - 0.1 * n)
    policy = dp.solve(mdp, 1e-4 * n).policy
    dp.value_iteration(mdp)
    dp.evaluate_policy(mdp, policy)
    dp.backward_induction(mdp, 5)


def _pull(n):
    policy = bandits.UCB1(c=1.0 * n)
    bandits.simulate(n, policy, bandits.Bernoulli([0.1 * n, 0.5]), steps=10, runs=4)
    state = policy.init(2)
    policy.update(state, policy.select(state, n), 0.1 * n)


def _fit(n):
    features, next_features = np.random.default_rng(n).normal(size=(2, 30, 3))
    log = features[:, 0], next_features, np.zeros(30, bool)
    linear.lstd(features, *log, gamma=0.1 * n)
    linear.lspi(features, np.arange(30) % 2, *log, gamma=0.1 * n, ridge=0.1 * n)


@pytest.mark.parametrize("calls", [pytest.param(_train, marks=pytest.mark.slow), _sweep, _plan, _pull, _fit])
def test_a_plain_call_with_other_numbers_is_not_traced_again(calls):
    events = []

    def listen(event, _, **details):
        if event.endswith(("jaxpr_trace_duration", "backend_compile_duration")):
            events.append(details.get("fun_name"))

    jax.monitoring.register_event_duration_secs_listener(listen)
    try:
        calls(1)
        assert events
        events.clear()
        calls(2)
    finally:
        jax.monitoring.unregister_event_duration_listener(listen)
    assert set(events) <= {"key", "for_acting", "_first_vector"}  # JAX logs even a look at their shapes.
