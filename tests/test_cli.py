import dataclasses
import inspect
import os
import re
import shlex
import subprocess
import sys

import jax
import optax
import pytest

import rljax
from rljax.agents import DQN, PPO, REINFORCE
from rljax.cli import flags, main, train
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


@pytest.mark.parametrize("name", train.AGENTS)
def test_every_hyperparameter_is_a_documented_flag(name, capsys):
    with pytest.raises(SystemExit, match="0"):
        main(["train", name, "--help"])
    shown, agent = " ".join(capsys.readouterr().out.replace("│", " ").split()), train.AGENTS[name]
    source = "".join(inspect.getsource(kind) for kind in agent.__mro__[:-1])
    assert "fixed to" not in shown
    for field in dataclasses.fields(agent):
        doc = re.search(rf'^    {field.name}: .*\n(?:    [ )].*\n)*    """([^"\n]+)', source, re.M)[1]
        assert f"--{field.name.replace('_', '-')}" in shown
        assert doc[:40] in shown


def test_features_are_a_name_and_its_settings():
    words = shlex.split("--features Tiles tilings=4 tiles=3,5 --initial-weights -2")
    agent = flags.parse({"agent": rljax.agents.LinearSarsa}, words, "", "")["agent"]
    assert (agent.features, agent.initial_weights) == (rljax.linear.Tiles(tilings=4, tiles=(3, 5)), -2)


def test_a_bonus_wraps_the_agent_and_the_grid_reaches_both(capsys):
    grid = "--grid weight=0.1,0.2 gamma=0.5"
    printed = printed_by(
        f"train qlearning --env LongChain --bonus Counts {grid} --seeds 1 --steps 50 --out a", capsys
    )
    assert "QLearning + CountBonus" in printed
    expected = rljax.agents.WithBonus(rljax.agents.QLearning(gamma=0.5), rljax.agents.CountBonus(), 0.2)
    assert rljax.load("a").policy(0, 1).agent == expected
    assert train._with_bonus(PPO(), ["vime", "weight=1", "hidden=4,4"]).bonus.hidden == (4, 4)


def test_flags_override_a_preset_and_a_grid_reads_values_as_flags_do():
    _, agent, budget = train._read("dqn", shlex.split("--env x --preset Classic --no-double --gamma 0.5"))
    assert agent == rljax.agents.preset(DQN, "classic", double=False, gamma=0.5)
    assert budget == rljax.agents.presets.find(DQN, "classic")[1].steps
    words = "network=8:8,4:tanh:norm epsilon=.1,linear:1:0:5e3 double=true,False batch-size=1e2 env.length=1"
    assert flags.grid(words.split(), agent) == {
        "network": [MLP((8, 8)), MLP((4,), jax.nn.tanh, layer_norm=True)],
        "epsilon": [0.1, Linear(1, 0, 5000)],
        "double": [True, False],
        "batch_size": [100],
        "env.length": [1],
    }


def printed_by(command, capsys):
    assert main(shlex.split(command)) == 0, capsys.readouterr().err
    return capsys.readouterr().out


def test_a_study_is_trained_extended_compared_and_evaluated(capsys, tmp_path):
    options = "--env FrozenLake-v1 RandomWalk --seeds 3 --grid learning_rate=0.1,0.5 --eval-every 200"
    printed_by(f"train sarsa {options} --steps 400 --out a", capsys)
    extended = printed_by(f"train sarsa {options} --steps 800 --out a", capsys)
    direct = rljax.sweep(
        rljax.agents.Sarsa(), ["FrozenLake-v1", "RandomWalk"], seeds=3, steps=800, eval_every=200,
        grid={"learning_rate": [0.1, 0.5]}, progress=False,
    )  # fmt: skip
    assert extended.startswith(f"{direct}\n\n{direct.aggregate('mean')}\n")
    assert (tmp_path / "a/curves.png").exists()
    assert main(shlex.split(f"train sarsa {options} --steps 800 --out a --gamma 0.5")) == 2
    assert "agent.gamma is 0.99 there and 0.5 here" in capsys.readouterr().err

    printed_by(f"train sarsa {options} --steps 400 --out b --gamma 0.5", capsys)
    both = printed_by(
        "report a b --statistic IQM --select env=randomwalk --sensitivity learning_rate", capsys
    )
    assert [line.split()[:3] for line in both.splitlines()[:5]] == [
        ["sweep", "agent", "learning_rate"],
        *([folder, "Sarsa", rate] for folder in "ab" for rate in ("0.1", "0.5")),
    ]
    assert re.search(r"Best: .*\nIts chance of beating .* is 0\.\d\d \(95% interval", both)
    assert (tmp_path / "report.png").exists()

    assert printed_by("evaluate a --episodes 7 --key 4", capsys) == f"{direct.evaluate(4, episodes=7)}\n"
    one = printed_by(
        "evaluate a --select env=FrozenLake-v1 learning_rate=0.5 --seed 2 --export p.bin", capsys
    )
    policy = direct.policy(2, {"env": "FrozenLake-v1", "learning_rate": 0.5})
    assert one.startswith(f"Mean return {rljax.evaluate(0, policy, 'FrozenLake-v1').returns.mean():.5g} ")
    act = jax.export.deserialize(bytearray((tmp_path / "p.bin").read_bytes())).call
    assert (act(jax.numpy.arange(16)) == rljax.as_function(policy)(jax.numpy.arange(16))).all()


def test_a_saved_run_is_evaluated_and_animated(capsys, tmp_path):
    run = rljax.train(0, rljax.agents.QLearning(), rljax.envs.Discretised("MountainCar-v0"), 10)
    rljax.save("run", run)
    printed = printed_by("evaluate run --env-params max_steps_in_episode=5 --animate car.gif", capsys)
    assert printed == "Mean return -5 (95% interval -5 to -5) over 100 episodes.\nAnimation: car.gif\n"
    assert (tmp_path / "car.gif").read_bytes().startswith(b"GIF")
    assert main(["report", "run"]) == 2
    assert "holds one run, not a sweep" in capsys.readouterr().err


@pytest.mark.slow
def test_sigterm_saves_and_says_how_to_go_on(tmp_path):
    command = "-m rljax train sarsa --env RandomWalk --steps 1e10 --out a"
    with subprocess.Popen(
        [sys.executable, *command.split()], stderr=subprocess.PIPE, text=True,
        env=os.environ | {"FORCE_COLOR": "1", "TERM": "xterm"},
    ) as process:  # fmt: skip
        shown = ""
        while not re.search(r"\[36m\d+:\d\d:\d\d", shown):  # The bar knows the time left, so training is on.
            shown = shown[-50:] + (more := process.stderr.read(50))
            assert more
        process.terminate()
        assert "Interrupted. Run the same command to go on from a." in process.communicate()[1]
    assert process.returncode == 130
    assert list(tmp_path.glob("a/groups/*/rljax.json"))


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
        ("train ppo --env CartPole-v1 --grid gamma", "NAME=VALUE,VALUE"),
        ("train ppo --env CartPole-v1 --grid gamma=0.9, 0.99", "no spaces"),
        ("train ppo --env CartPole-v1 --grid gamma=0.9,2", "gamma must be in [0, 1]"),
        ("train ppo --env CartPole-v1 --grid network=64:rellu", "Did you mean 'relu'"),
        ("train ppo --env CartPole-v1 --preset minatr", "Did you mean 'minatar'"),
        ("train ppo dqn --env CartPole-v1 --epochs 2", "Unknown option '--epochs'"),
        ("report", "Name at least one folder"),
        ("report nowhere", "Nothing is saved in"),
        ("evaluate a b", "Name one folder"),
        ("evaluate a --animate a.mp4", "picture format"),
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
