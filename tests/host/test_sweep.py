import importlib.util

import gymnasium
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import rljax
from rljax import agents, host
from rljax.cli import main
from tests.host.simulators import Breaking, Recorder, explode

AGENT = agents.QLearning(num_envs=2, learning_rate=0.5)
CALL = {"steps": 400, "reports": 4, "eval_episodes": 3, "progress": False}


def lake():
    return gymnasium.make("FrozenLake-v1", max_episode_steps=20, reward_schedule=(1, -1, -0.1))


def test_each_seed_and_setting_is_the_run_that_train_makes(tmp_path):
    heard = []
    results = host.sweep(
        AGENT, lake, seeds=[4, 7, 9], grid={"gamma": [0.5, 0.9]}, callback=heard.append, **CALL
    )
    alone = host.train(7, AGENT.replace(gamma=0.9), lake, 400, reports=4, progress=False)
    assert (results.scores.shape, len(heard)) == ((2, 3), 8)
    assert_allclose(results.metrics["episode_return"][1, 1], alone.metrics["episode_return"], rtol=1e-5)
    assert_allclose(results.policy(7, 1).state.table.values, alone.state.table.values, atol=1e-6)
    assert len(np.unique(results.metrics["episode_return"][0], axis=0)) == 3

    afresh = results.evaluate(1, episodes=5).scores[1, 1]
    assert_allclose(afresh, host.evaluate(1, alone, episodes=5).returns.mean(), rtol=1e-5)
    results.plot(tmp_path / "curves.png")
    assert (tmp_path / "curves.png").stat().st_size


def test_a_checkpoint_is_extended_and_its_runs_resume(tmp_path):
    env = host.make("FrozenLake-v1", desc=["SF", "HG"], is_slippery=False)
    first = rljax.sweep(AGENT, env, seeds=2, checkpoint=tmp_path, **CALL)
    longer = rljax.sweep(AGENT, env, seeds=2, checkpoint=tmp_path, **CALL | {"steps": 800, "reports": 8})
    assert_array_equal(longer.metrics["episodes"][..., :4], first.metrics["episodes"])
    assert longer.scores.tolist() == [[1, 1]]
    assert host.resume(rljax.load(tmp_path).run(1), 10, progress=False).steps == 810
    with pytest.raises(rljax.CheckpointError, match="is_slippery"):
        rljax.sweep(AGENT, host.make(env, is_slippery=True), seeds=2, checkpoint=tmp_path, **CALL)


def test_a_function_may_make_each_runs_vector_environment():
    made = []

    def vector():
        made.append(gymnasium.vector.SyncVectorEnv([lake] * 2))
        return made[-1]

    by_vector, by_copies = (host.sweep(AGENT, env, seeds=1, **CALL) for env in (vector, lake))
    assert_array_equal(by_vector.metrics["episode_return"], by_copies.metrics["episode_return"])
    assert all(env.closed for env in made)


def test_a_failing_simulator_closes_those_of_every_seed():
    made = []

    def make():
        made.append(Breaking(explode, sound=20 if len(made) == 2 else 10**9))
        return made[-1]

    with pytest.raises(ZeroDivisionError):
        host.sweep(Recorder(), make, seeds=4, callback=lambda report: None, **CALL | {"steps": 6000})
    assert all(env.closed for env in made)


@pytest.mark.slow
@pytest.mark.parametrize("env", ["LunarLander-v3", "gymnasium:CartPole-v1", "smax/3m", "ALE/Pong-v5"])
def test_the_command_trains_evaluates_and_animates(env, tmp_path, capsys):
    small = ["--seeds=2", "--steps=64", "--num-envs=2", "--unroll=8", "--minibatches=1", "--eval-episodes=1"]
    short = ["--env-params", "max_num_frames_per_episode=80"] * env.startswith("ALE")
    assert main(["train", "ppo", "--env", env, *small, *short, "--out", str(tmp_path)]) == 0
    assert main(["evaluate", str(tmp_path), "--episodes", "2", "--animate", str(tmp_path / "one.gif")]) == 0
    assert capsys.readouterr().out.count("final return") == 2
    assert all((tmp_path / name).stat().st_size for name in ("curves.png", "one.gif"))


@pytest.mark.parametrize(
    ("env", "module", "package"), [("ALE/Pong-v5", "ale_py", "ale-py"), ("smax/3m", "jaxmarl", "jaxmarl")]
)
def test_a_missing_package_is_named_in_one_line(env, module, package, monkeypatch, capsys):
    find_spec = importlib.util.find_spec
    monkeypatch.setattr(
        importlib.util, "find_spec", lambda name, *rest: None if name == module else find_spec(name, *rest)
    )
    rljax.envs.smax._package.cache_clear()
    assert main(["train", "ppo", "--env", env]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert f"needs the package {package}" in line


def test_a_package_that_gymnasium_misses_is_named():
    def make():
        raise gymnasium.error.DependencyNotInstalled("Box2D is not installed")

    with pytest.raises(ModuleNotFoundError, match="Box2D"):
        host.make(make)
