import dataclasses
import inspect
import re
import shlex
import subprocess
import sys

import jax
import optax
import pytest

import rljax
from rljax.agents import DQN, PPO, REINFORCE
from rljax.cli import flags, main
from rljax.networks import MLP
from rljax.schedules import Linear


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_train_prints_the_sweeps_table_and_overwrites_no_picture(capsys, tmp_path):
    (tmp_path / "dqn-CartPole-v1.png").write_text("mine")
    assert (
        main(
            shlex.split(
                "train DQN --env cartpole-v1 --seeds 3 --steps 2e3 --gamma 0.5 --env-params gravity=2"
            )
        )
        == 0
    )
    printed = capsys.readouterr()
    env = rljax.envs.make("CartPole-v1", gravity=2)
    expected = rljax.sweep(DQN(gamma=0.5), env, seeds=3, steps=2000, progress=False).summary()
    assert printed.out == f"{expected}\nLearning curve: dqn-CartPole-v1-2.png\n"
    assert "100%" in printed.err
    assert (tmp_path / "dqn-CartPole-v1.png").read_text() == "mine"
    assert (tmp_path / "dqn-CartPole-v1-2.png").read_bytes().startswith(b"\x89PNG")


def test_a_run_without_a_score_fails(capsys):
    assert main(shlex.split("train dqn --env CartPole-v1 --seeds 3 --steps 2e3 --learning-rate 1e30")) == 1
    assert "rljax: warning: 3 of 3 seeds have no score: non_finite" in capsys.readouterr().err


def test_flags_become_settings():
    words = "--epsilon Linear 1 .1 5e3 --learning_rate=3e-4 --network 32 16 TANH --optimizer sgd --loss Huber"
    agent = flags.parse(
        {"agent": DQN}, [*words.split(), "--buffer-size", "1e4", "--max-grad-norm", "5"], "", ""
    )["agent"]
    assert agent == DQN(
        epsilon=Linear(1, 0.1, 5000), learning_rate=3e-4, network=MLP((32, 16), jax.nn.tanh),
        optimizer=optax.sgd, loss="huber", buffer_size=10_000, max_grad_norm=5,
    )  # fmt: skip
    for kind in (DQN, PPO, REINFORCE):
        assert flags.parse({"agent": kind}, [], "", "") == {"agent": kind()}


@pytest.mark.parametrize("agent", [DQN, PPO, REINFORCE])
def test_every_hyperparameter_is_a_documented_flag(agent, capsys):
    with pytest.raises(SystemExit, match="0"):
        main(["train", agent.__name__, "--help"])
    shown = " ".join(capsys.readouterr().out.replace("│", " ").split())
    for field in dataclasses.fields(agent):
        doc = re.search(rf'^    {field.name}: .*\n    """(.+)"""', inspect.getsource(agent), re.M)[1]
        assert f"--{field.name.replace('_', '-')}" in shown
        assert doc in shown


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("trian dqn", "Did you mean 'train'"),
        ("train", "Name the agent first"),
        ("train dnq --env CartPole-v1", "Did you mean 'dqn'"),
        ("train dqn", "--env"),
        ("train dqn --env", "--env needs a value"),
        ("train dqn --env CartPol", "Did you mean 'CartPole-v1'"),
        ("train dqn --env Pendulum-v1", "Use PPO"),
        ("train dqn --env CartPole-v1 --gamma 1.5", "error: gamma must be in [0, 1], but got 1.5."),
        ("train dqn --env CartPole-v1 --gama 1", "Did you mean '--gamma'"),
        ("train dqn --env CartPole-v1 --steps 5", "less than one block of 10"),
        ("train dqn --env CartPole-v1 --seeds many", "seeds must be a number"),
        ("train dqn --env CartPole-v1 --epsilon 1 0", "schedule such as"),
        ("train dqn --env CartPole-v1 --network conv", "needs images"),
        ("train dqn --env CartPole-v1 --env-params gravity", "NAME=VALUE"),
        ("train dqn --env CartPole-v1 --plot nowhere/a.png", "Cannot write"),
        ("train dqn --env CartPole-v1 --plot a.txt", "picture format"),
        ("train ppo --env CartPole-v1 stray", "stray"),
        ("train ppo stray --env CartPole-v1", "stray"),
        ("train ppo --env CartPole-v1 -s 3", "-s"),
        ("train ppo --env CartPole-v1 --progress false", "takes no value"),
        ("train ppo --env CartPole-v1 --seeds 2 --seeds 3", "given twice"),
        ("train dqn --env Pong-misc --buffer-size 1e9", "Lower buffer_size"),
        ("list agnets", "Did you mean 'agents'"),
    ],
)
def test_a_mistake_gets_one_line_and_a_failing_status(command, message, capsys):
    assert main(command.split()) == 2
    printed = capsys.readouterr()
    assert (printed.out, printed.err.count("\n")) == ("", 1)
    assert message in printed.err


def test_list_names_agents_and_environments(capsys):
    assert main(["list"]) == 0
    assert {"dqn", "ppo", "reinforce", "CartPole-v1", "Pong-misc", "ShortCorridor"} <= set(
        capsys.readouterr().out.split()
    )


def test_help_needs_no_jax():
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "rljax", "--help"],
        capture_output=True,
        text=True,
        check=True,
    )
    assert "rljax train" in done.stdout
    assert not re.search(r"\| +jax$", done.stderr, re.M)
