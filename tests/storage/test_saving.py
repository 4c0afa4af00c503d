import functools
import json
import pickle
import subprocess
import sys
from pathlib import Path

import gymnax
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from flax import linen as nn
from numpy.testing import assert_array_equal

import rljax
from rljax import CheckpointError
from rljax.agents import DQN, PPO, QLearning, presets
from rljax.cli.train import AGENTS
from rljax.envs import Discretised, Masked
from rljax.networks import MLP
from rljax.schedules import Cosine
from rljax.storage import folders, parts
from rljax.storage.describing import Describer, differences
from rljax.storage.recipes import Pantry
from rljax.storage.trees import to_arrays
from tests.toys import GymnaxSettle, Loop, Script, Spy, leaves_equal

AGENT = DQN(
    network=MLP((8,), jax.nn.tanh), optimizer=functools.partial(optax.sgd, momentum=0.9), gamma=1 / 1.1,
    learning_rate=Cosine(1e-2, 0, 500), learning_starts=20, batch_size=8, buffer_size=200, num_envs=4,
    target_every=10_000, normalise_obs=True,
)  # fmt: skip


def half_a_run():
    return rljax.train(0, AGENT, rljax.envs.make("CartPole-v1", gravity=7), 300, reports=3, by_episode=30)


@pytest.fixture(scope="module")
def run():
    return half_a_run()


def rebuilt(value, *own):
    describe, supply = Describer(), Describer()
    description = json.loads(json.dumps(describe(value)))
    supply(own)
    return Pantry(describe.arrays, supply.own).rebuild(description, "agent")


@pytest.mark.slow
@pytest.mark.optimised
def test_half_a_run_and_a_new_process_make_the_whole_run(tmp_path):
    run = half_a_run()  # The fixture may have been compiled otherwise than the new process will compile.
    assert run.scoreboard.lengths.all()  # Every environment is in mid-episode.
    rljax.save(tmp_path / "half", run)
    program = "import rljax; rljax.save('whole', rljax.resume(rljax.load('half'), 300, reports=3))"
    subprocess.run([sys.executable, "-c", program], cwd=tmp_path, check=True)
    whole, expected = (
        rljax.load(tmp_path / "whole"),
        rljax.train(0, AGENT, run.env, 600, reports=6, by_episode=30),
    )
    assert leaves_equal(whole.own_part(), expected.own_part())
    assert (whole.steps, whole.report_steps.tolist()) == (600, [400, 500, 600])
    for name, metric in expected.metrics.items():
        assert_array_equal(whole.metrics[name], metric[3:])


def test_five_rounds_of_saving_change_nothing(run, tmp_path):
    again = run
    for _ in range(5):
        rljax.save(tmp_path, again)
        again = rljax.load(tmp_path)
    assert (again.agent.target_every, again.env.params.gravity) == (10_000, 7)
    assert leaves_equal(jax.device_put(again), run)
    assert len(list(tmp_path.glob("rljax-arrays-*"))) == 1


def test_a_loaded_run_needs_no_new_program(tmp_path, compilations):
    run = rljax.resume(rljax.train(0, QLearning(), "RandomWalk", 100), 100)
    rljax.save(tmp_path, run)
    loaded = rljax.load(tmp_path)
    compilations()
    assert leaves_equal(rljax.resume(loaded, 100), rljax.resume(run, 100))
    assert compilations() == 0


def test_a_policy_is_saved_alone(run, tmp_path):
    rljax.save(tmp_path, run.policy)
    policy, obs = rljax.load(tmp_path), np.random.default_rng(0).normal(size=(50, 4))
    assert_array_equal(policy.agent.action_values(policy.state, obs), AGENT.action_values(run.state, obs))
    assert_array_equal(policy(3, obs, explore=True), run.policy(3, obs, explore=True))


def test_a_vmapped_batch_keeps_each_runs_own_parameters(tmp_path):
    def train(torque):
        agent = PPO(network=MLP((4,)), num_envs=2, unroll=8, epochs=1, minibatches=1, gamma=1 / torque)
        return rljax.train(0, agent, rljax.envs.make("Pendulum-v1", max_torque=torque), 16)

    runs = jax.vmap(train)(jnp.array([1.0, 4.0]))
    rljax.save(tmp_path, runs)
    loaded = rljax.load(tmp_path)
    assert jax.tree.structure(loaded) == jax.tree.structure(runs)
    assert leaves_equal(loaded, runs)
    assert loaded.env.params.max_torque.tolist() == [1, 4]


def test_every_built_in_agent_and_preset_is_rebuilt_from_its_name():
    tuned = [rljax.agents.preset(kind, name) for kind, named in presets.PRESETS.items() for name in named]
    usual = [kind() for kind in AGENTS.values()]
    assert len(usual) >= 17
    for agent in (*usual, *tuned):
        assert rebuilt(agent) == agent


def test_every_built_in_environment_is_rebuilt_from_its_name():
    made = [rljax.envs.make(name) for name in rljax.envs.names() if name != "MNISTBandit-bsuite"]
    others = rljax.envs.make("DeepSea-bsuite", size=3), rljax.envs.make(gymnax.make("Acrobot-v1"))
    for env in (*made, *others, Discretised("MountainCar-v0", (3, 4))):
        assert jax.tree.structure(again := rebuilt(env)) == jax.tree.structure(env)
        assert leaves_equal(jax.device_put(again), jax.device_put(env))


def test_no_two_built_in_settings_share_a_name():
    def descendants(kind):
        return [x for child in kind.__subclasses__() for x in (child, *descendants(child))]

    known = parts.built_in()
    packages = tuple({f"rljax.{name.split('.')[0]}" for name in known})
    ours = [kind for kind in descendants(rljax.config.Settings) if kind.__module__.startswith(packages)]
    assert ours
    assert [kind for kind in ours if kind not in known.values()] == []


class Torso(nn.Module):
    width: int

    @nn.compact
    def __call__(self, x):
        return nn.Dense(self.width)(x)


def test_own_code_is_asked_for_and_checked(tmp_path):
    def measure(state, transition):
        return {"paid": transition.reward}

    agent, env = AGENT.replace(network=Torso(3)), Script(np.array([1.0, 2.0, 3.0]))
    run = rljax.train(0, agent, env, 40, measure=measure, by_episode=2)
    rljax.save(tmp_path, run)
    for given, message in [
        ({"env": env}, r"your own code, Torso. Pass it as rljax.load\(path, agent=...\)"),
        ({"agent": agent}, r"your own code, Script. Pass it as rljax.load\(path, env=...\)"),
        ({"agent": agent.replace(network=Torso(4)), "env": env}, "agent.network.width is 3 there and 4 here"),
        ({"agent": PPO(), "env": env}, "another agent: agent is agents.DQN there and agents.PPO here"),
        ({"agent": agent, "env": Script(np.array([1.0, 2.0, 4.0]))}, r"env.rewards is float32\[3\]"),
    ]:
        with pytest.raises(CheckpointError, match=message):
            rljax.load(tmp_path, **given)

    without_measure = rljax.load(tmp_path, agent=agent, env=env)
    assert without_measure.by_episode["paid"].tolist() == [3, 3]
    with pytest.raises(CheckpointError, match=r"rljax.load\(path, measure=...\)"):
        rljax.resume(without_measure, 40)
    rljax.save(tmp_path, without_measure)
    loaded = rljax.load(tmp_path, agent=agent, env=env, measure=measure)
    assert leaves_equal(rljax.resume(loaded, 40), rljax.resume(run, 40))


def test_own_functions_and_gymnax_classes_are_found_in_what_is_passed():
    masked, own_gymnax = Masked(Loop(), lambda obs: [True]), rljax.envs.make(GymnaxSettle())
    assert rebuilt(masked, masked.replace(env=Loop(5))) == masked
    assert rebuilt(own_gymnax, own_gymnax) == own_gymnax
    with pytest.raises(CheckpointError, match="your own code, <lambda>"):
        rebuilt(masked, Masked(Loop(), lambda obs: [False]))


def described(source, **variables):
    return json.loads(json.dumps(Describer()(eval(source, {"jnp": jnp, **variables}))))


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (described("lambda x: x * x"), described("lambda x: -x")),
        (described("lambda x: jnp.array([1, 2, 3])"), described("lambda x: jnp.array([3, 2, 1])")),
        (described("lambda x: f(x, b1=1)"), described("lambda x: f(x, b2=1)")),
        (
            described("lambda x: x - truth", truth=np.ones(2)),
            described("lambda x: x - truth", truth=np.zeros(2)),
        ),
        (described("lambda x: [n for _ in x]", n=1), described("lambda x: [n for _ in x]", n=2)),
        (
            described("(lambda c: lambda x: c['w'])({'w': 1})"),
            described("(lambda c: lambda x: c['w'])({'w': 7})"),
        ),
    ],
)
def test_functions_that_differ_are_told_apart(first, second):
    assert differences(first, second, "score")


def test_what_does_not_matter_to_a_function_is_no_difference():
    saved = described("lambda step: step.reward")
    assert not differences(saved, described("\n\nlambda t: t.reward", reward=1.0), "measure")
    saved["with"]["<logic>"] = "3.2 0123456789ab"  # Compiled by another Python.
    assert not differences(saved, described("lambda step: step.reward"), "measure")
    assert described("frozenset('abcdef')")["with"] == {"items": list("abcdef")}


def test_each_of_a_grids_functions_goes_back_to_its_own_setting():
    networks = MLP((4,), lambda x: x * x), MLP((4,), lambda x: -x), MLP((4,), jnp.sin)
    assert rebuilt(networks, networks[1], networks[0]) == networks
    with pytest.raises(CheckpointError, match="your own code"):
        rebuilt(networks, networks[1])


def test_saving_and_loading_are_silent(run, tmp_path, caplog, capfd):
    rljax.save(tmp_path, run)
    rljax.load(tmp_path)
    assert (caplog.records, *capfd.readouterr()) == ([], "", "")


def test_code_that_changed_its_shapes_is_refused(tmp_path, monkeypatch):
    rljax.save(tmp_path, rljax.train(0, Spy(), Loop(), 8))
    monkeypatch.setattr(Spy, "initial_memory", lambda self, n: jnp.zeros((n, 2)))
    jax.clear_caches()
    with pytest.raises(
        CheckpointError, match=r"streams/memory is float32\[2\], where float32\[2, 2\] is due"
    ):
        rljax.load(tmp_path, agent=Spy(), env=Loop())


def test_a_setting_that_is_newer_than_the_save_takes_its_default():
    saved = Describer()(DQN())
    del saved["with"]["tau"]
    assert differences(saved, Describer()(DQN()), "agent")
    assert not Pantry({}, []).differences(saved, Describer()(DQN()), "agent")
    assert Pantry({}, []).differences(saved, Describer()(DQN(tau=0.5)), "agent")


def rewrite(folder, **changes):
    index = folders.read_index(folder) | changes
    (folder / "rljax.json").write_text(json.dumps(index | {"checksum": folders.fingerprint(index)}))


def test_loading_never_unpickles_or_imports_a_name(run, tmp_path, monkeypatch):
    rljax.save(tmp_path, run)
    for name in ("load", "loads", "Unpickler"):
        monkeypatch.setattr(pickle, name, None)
    assert rljax.load(tmp_path).steps == 300
    rewrite(tmp_path, agent={"is": "colorsys.rgb_to_hls", "with": {}})
    with pytest.raises(CheckpointError, match=r"colorsys.rgb_to_hls, which this rljax lacks"):
        rljax.load(tmp_path)


def test_a_newer_format_says_so(run, tmp_path):
    rljax.save(tmp_path, run)
    rewrite(tmp_path, format=99)
    with pytest.raises(CheckpointError, match=r"format 99.*Upgrade rljax"):
        rljax.load(tmp_path)


def test_any_damage_is_refused_or_harmless(run, tmp_path):
    rljax.save(tmp_path, run)
    refusals = 0
    for path in [path for path in tmp_path.rglob("*") if path.is_file() and path.stat().st_size]:
        whole = path.read_bytes()
        middle = len(whole) // 2
        for damaged in (whole[:middle], whole[:middle] + bytes([whole[middle] ^ 1]) + whole[middle + 1 :]):
            path.write_bytes(damaged)
            try:
                assert leaves_equal(rljax.load(tmp_path).own_part(), run.own_part())
            except CheckpointError as error:
                refusals += f"{tmp_path}" in str(error) and "damaged" in str(error)
        path.write_bytes(whole)
    assert refusals >= 4


@pytest.mark.parametrize("failure", [KeyboardInterrupt, OSError(28, "No space left on device")])
def test_an_interrupted_save_leaves_the_last_one_loadable(run, tmp_path, monkeypatch, failure):
    def fail(descriptor):
        raise failure

    rljax.save(tmp_path, run)
    with monkeypatch.context() as patch, pytest.raises((KeyboardInterrupt, OSError)):  # noqa: PT012
        patch.setattr(folders.os, "fsync", fail)
        rljax.save(tmp_path, run.replace(clock=rljax.Clock.at(7)))
    assert rljax.load(tmp_path).steps == 300


def test_arrays_of_every_kind_come_back(tmp_path):
    random = np.random.default_rng(0)
    arrays = to_arrays({
        "empty": np.zeros((0, 3), np.int16), "one": np.float64(1 / 3), "flags": np.array([True, False]),
        "half": jnp.arange(3, dtype=jnp.bfloat16), "a.b c/d": random.normal(size=(600, 500)).T,
        "key": jax.random.key(3), "two": np.arange(4.0).reshape(2, 2),
    })  # fmt: skip
    folders.write(tmp_path, "test", {}, arrays)
    read = folders.read_arrays(tmp_path, folders.read_index(tmp_path))
    assert list(read) == list(arrays)
    for name, array in arrays.items():
        assert_array_equal(read[name], array, strict=True)


def test_mistaken_calls_say_what_to_do(run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rljax.save("a [b]/ü", run)
    for call, message in [
        (lambda: rljax.save(run, "here"), "The path comes first"),
        (lambda: rljax.save("a [b]/ü", run.policy), "holds a saved run, not a policy"),
        (lambda: rljax.save("a [b]", run), "Choose a new or empty folder"),
        (lambda: rljax.load("nowhere"), "Nothing is saved in .*nowhere"),
        (lambda: jax.jit(lambda run: rljax.save("x", run))(run), "runs on the host"),
    ]:
        with pytest.raises((TypeError, CheckpointError, FileNotFoundError), match=message):
            call()
    assert rljax.load(Path("a [b]/ü")).steps == 300
