"""The table, the pictures and the command."""

import shlex

import jax
import numpy as np
import pytest

from rljax import bandits
from rljax.bandits.curves import Curves, Measures
from rljax.cli import bandit, main
from rljax.schedules import Linear


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def made_up(level=1.0):
    errors = Measures(*np.array([[0.1, 0.7071], [0.01, 0.012], [1, 123]]))
    means = np.array([[0, 3 * level], [0.5, 0.75], [10, 2345.6]])
    return Curves(*means, errors, pulls=np.zeros((5, 2), int), report_steps=np.array([1000, 2000]))


def test_the_table_rounds_each_mean_to_its_error():
    assert bandits.summary({"mine": made_up()}).splitlines() == [
        "Policy   Steps            Reward        Optimal (%)   Regret",
        "mine     1,001 to 2,000   3.00 ± 0.71   75.0 ± 1.2    2,346 ± 123",
    ]


def test_curves_have_t_intervals_and_labels_stay_text(tmp_path):
    labels = [r"$\bad{$", "_hidden"]
    figure = bandits.plot(dict.fromkeys(labels, made_up()), "curves.png", title=r"$\worse{$")
    assert (tmp_path / "curves.png").read_bytes().startswith(b"\x89PNG")
    assert [text.get_text() for text in figure.legends[0].get_texts()] == labels
    np.testing.assert_array_equal([ax.lines[0].get_ydata()[-1] for ax in figure.axes], [3, 0.75, 2345.6])
    band = figure.axes[0].collections[0].get_paths()[0].vertices
    assert band[:, 1].max() == pytest.approx(3 + 1.963, abs=1e-3)


def test_without_means_only_the_reward_is_drawn():
    unknown = made_up().replace(optimal=np.full(2, np.nan), regret=np.full(2, np.nan))
    assert len(unknown.plot().axes) == 1


def test_a_study_is_drawn_in_order_from_a_batch_or_a_list():
    curves = [made_up(2), made_up(1)]
    batch = jax.tree.map(lambda *parts: np.stack(parts), *curves)
    (ax,) = bandits.plot_study({"list": ([4, 0.5], curves), "batch": ([4, 0.5], batch)}).axes
    np.testing.assert_array_equal([line.get_xydata() for line in ax.lines], [[[0.5, 3], [4, 6]]] * 2)
    assert ax.get_xscale() == "log"
    with pytest.raises(ValueError, match="one simulation for each value"):
        bandits.plot_study({"short": ([1], batch)})
    with pytest.raises(ValueError, match="plot_study"):
        batch.plot()


def test_the_command_prints_what_simulate_gives(capsys, tmp_path):
    words = (
        "bandit UCB1 c=2 EpsilonGreedy epsilon=linear,1,0,50 --means -1 0.5 --stds 1,2 --steps 2e2 --runs 4"
    )
    assert main(shlex.split(f"{words} --seed 3")) == 0
    policies = {
        "ucb1 c=2": bandits.UCB1(2),
        "epsilon-greedy epsilon=linear,1,0,50": bandits.EpsilonGreedy(Linear(1, 0, 50)),
    }
    problem = bandits.Gaussian([-1, 0.5], [1, 2])
    results = {label: bandits.simulate(3, policy, problem, 200, 4, 100) for label, policy in policies.items()}
    assert bandits.summary(results) in capsys.readouterr().out
    assert (tmp_path / "bandit-gaussian.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("options", "kind", "arms", "left_out"),
    [
        ("", bandits.Testbed, 10, {"kl-ucb", "thompson", "exp3", "linucb", "linear-thompson"}),
        ("--means 0.2 0.4", bandits.Bernoulli, 2, {"linucb", "linear-thompson"}),
        (
            "--arms 4 --drift 0.1",
            bandits.Drifting,
            4,
            {"kl-ucb", "thompson", "exp3", "linucb", "linear-thompson"},
        ),
        ("--problem Linear", bandits.Linear, 10, {"kl-ucb", "thompson", "exp3"}),
        ("--table rewards.npy", bandits.Table, 3, {"linucb", "linear-thompson"}),
    ],
)
def test_without_names_the_command_plays_every_policy_that_suits(options, kind, arms, left_out, monkeypatch):
    played = []
    np.save("rewards.npy", np.eye(3))
    monkeypatch.setattr(bandits, "simulate", lambda *given: played.append(given) or made_up())
    monkeypatch.setattr(bandits, "plot", lambda *_, **__: None)
    assert main(["bandit", *options.split()]) == 0
    assert {(type(given[2]), given[2].sizes()[1]) for given in played} == {(kind, arms)}
    kinds = {type(given[1]) for given in played}
    assert {name for name, policy in bandit.POLICIES.items() if policy not in kinds} == left_out


@pytest.mark.parametrize(
    ("words", "complaint"),
    [
        ("ucb", "Did you mean 'ucb1'?"),
        ("c=2", "sets no policy"),
        ("ucb1 cc=2", "Did you mean 'c'?"),
        ("ucb1 c=1 c=2", "twice"),
        ("ucb1 c=wide", "c must be a number"),
        ("ucb1 thompson", "thompson: The policy needs rewards in [0, 1]"),
        ("linucb", "needs a context"),
        ("--means 0.5 2", "means[1] is 2"),
        ("--problem bernoulli", "needs --means"),
        ("--problem testbed --drift 1", "has no --drift"),
        ("--stds 1 2", "one number"),
        ("--table missing.npy", "missing.npy"),
        ("--steps 0", "steps must"),
        ("--plot nowhere/a.png", "Cannot write"),
    ],
)
def test_a_mistake_costs_one_line(words, complaint, capsys):
    assert main(["bandit", *words.split()]) == 2
    printed = capsys.readouterr()
    assert (printed.out, printed.err.count("\n")) == ("", 1)
    assert complaint in printed.err


def test_the_help_shows_every_policy_with_its_defaults(capsys):
    with pytest.raises(SystemExit):
        main(["bandit", "--help"])
    assert "thompson alpha=1 beta=1" in capsys.readouterr().out
