"""Pictures, and `rljax solve`."""

import numpy as np
import pytest

from rljax import dp, plot
from rljax.cli import main
from rljax.dp import MDP, problems


def test_the_map_shows_values_arrows_and_walls():
    (ax,) = dp.solve(problems.gridworld(["S#G", "..."], gamma=0.5)).plot(title="$x_{").axes
    np.testing.assert_allclose(ax.images[0].get_array().filled(9), [[-1.875, 9, 0], [-1.75, -1.5, -1]])
    assert {text.get_position(): text.get_text() for text in ax.texts} == {
        (0, 0): "↓", (2, 0): "G", (0, 1): "→", (1, 1): "→", (2, 1): "↑",
    }  # fmt: skip
    ax.figure.canvas.draw()


def test_the_frozen_lake_has_its_own_order_of_arrows():
    import gymnasium

    lake = MDP.from_gymnasium(gymnasium.make("FrozenLake-v1", desc=["SH", "FG"], is_slippery=False), 0.5)
    assert dp.solve(lake).action_labels().tolist() == [["↓", "H"], ["→", "G"]]


def test_a_large_map_stays_readable():
    assert len(plot.value_map(np.zeros((300, 300)), np.full((300, 300), "↑")).axes[0].texts) <= 32**2


def test_a_model_with_no_layout_is_drawn_by_state():
    solution = dp.value_iteration(problems.forest(), history=True)
    values, actions = solution.plot().axes
    np.testing.assert_allclose(values.lines[0].get_ydata(), [26.244, 29.484, 33.484])
    assert list(actions.lines[0].get_ydata()) == [0, 0, 0]
    (ax,) = solution.plot_convergence(label="$x_{").axes
    np.testing.assert_array_equal(ax.lines[1].get_ydata(), solution.history.error_bounds)
    assert ax.get_yscale() == "log"
    ax.figure.canvas.draw()
    with pytest.raises(ValueError, match="history=True"):
        dp.solve(problems.forest()).plot_convergence()


@pytest.mark.parametrize(
    ("command", "lines"),
    [
        ("Forest", ["0 26.244 0", "2 33.484 0", "Error bound:"]),
        ("forest --method policy --show 1 --tolerance 1e-3", ["0 26.244 0", "... and 2 more"]),
        ("gridworld --params drawing=S#G/... --gamma 0.5", ["-1.875 # 0", "↓ # G", "→ → ↑"]),
        ("frozenlake-v1 --params is_slippery=false --gamma 0.5", ["Value at the start: 0.03125"]),
    ],
)
def test_the_command_prints_values_policy_and_bound(command, lines, capsys, tmp_path):
    assert main(["solve", *command.split(), "--plot", str(tmp_path / "map.png")]) == 0
    printed = " ".join(capsys.readouterr().out.split())
    assert all(line in printed for line in lines), printed
    assert (tmp_path / "map.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("command", "complaint"),
    [
        ("", "Name the model first"),
        ("gamblr", "Did you mean 'gambler'"),
        ("forest --gamma 2", "gamma must be in [0, 1]"),
        ("forest --gamma 1", "unbounded"),
        ("forest --params fires=0.2", "Did you mean 'fire'"),
        ("forest --method exact", "Unknown method"),
        ("gridworld", "Draw the grid"),
    ],
)
def test_a_mistake_costs_one_line(command, complaint, capsys):
    assert main(["solve", *command.split()]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert complaint in line
