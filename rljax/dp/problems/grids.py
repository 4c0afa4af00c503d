"""Gridworlds. Cells are numbered row by row, and the actions are up, right, down and left."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Bool, Int

from rljax.config import Real, check_count, check_finite, check_fraction
from rljax.dp.layout import FINAL_CELLS, Layout
from rljax.dp.model import MDP, check_fits

_ARROWS = tuple("↑→↓←")
_CELLS = ".S" + FINAL_CELLS


def gridworld(
    drawing: str | Sequence[str],
    *,
    gamma: Real = 0.99,
    slip: Real = 0.0,
    step_reward: float = -1,
    goal_reward: float | None = None,
    fall_reward: float = -100,
) -> MDP:
    """Make a grid from rows of text, such as `["S..", ".#G"]`. Spaces and letter case do not count.

    `.` or `F` is floor, `#` a wall and `S` a start; without one, any floor is. Entering a goal `G` or a
    hole `H` ends the episode, and entering a cliff `C` leads back to the start. A move off the grid or
    into a wall stays put.

    Args:
        drawing: The rows, as a list or as lines of one text.
        gamma: The discount.
        slip: The chance of going sideways instead, half of it to each side.
        step_reward: What a move pays.
        goal_reward: What a move into a goal pays instead, if that differs.
        fall_reward: What a move into a hole or a cliff pays instead.
    """
    named = {"step_reward": step_reward, "goal_reward": step_reward if goal_reward is None else goal_reward}
    step, goal, fall = (check_finite(*item) for item in (named | {"fall_reward": fall_reward}).items())
    slip, grid = check_fraction("slip", slip), _read(drawing)
    cells, turns = grid.ravel(), [0] if isinstance(slip, float) and slip == 0 else [0, -1, 1]
    successors = _neighbours(grid == "#")[:, (np.arange(4)[:, None] + turns) % 4]
    chances = np.broadcast_to([1.0, 0, 0][: len(turns)], successors.shape) + slip * np.array(
        [-1, 0.5, 0.5][: len(turns)]
    )
    pays = (cells == "G") * goal + np.isin(cells, ["H", "C"]) * fall + np.isin(cells, [".", "S", "#"]) * step
    rewards, starts = pays[successors], cells == ("S" if "S" in cells else ".")
    if "C" in cells:
        if np.sum(cells == "S") != 1:
            raise ValueError("A grid with a cliff C needs exactly one start S to go back to.")
        successors = np.where(cells[successors] == "C", starts.argmax(), successors)
    final = np.isin(cells, list(FINAL_CELLS))
    mdp = MDP.from_sparse(
        successors,
        chances,
        rewards,
        gamma,
        terminated=final if final.any() else None,
        start=starts / starts.sum(),
    )
    return mdp.with_layout(Layout(grid.shape, _ARROWS, "".join(cells)))


def slippery_grid(rows: int = 10, columns: int | None = None, slip: Real = 0.2, *, gamma: Real = 0.99) -> MDP:
    """An open grid to cross from the top left to the bottom right, at -1 a move. It is square by default."""
    rows = check_count("rows", rows)
    columns = check_count("columns", rows if columns is None else columns, 2 if rows == 1 else 1)
    check_fits(24 * rows * columns)
    cells = "S" + "." * (rows * columns - 2) + "G"
    return gridworld(
        [cells[row * columns : (row + 1) * columns] for row in range(rows)], gamma=gamma, slip=slip
    )


def gridworld_4x4(*, gamma: Real = 1.0) -> MDP:
    """Two corners end the episode, and every move pays -1 (Sutton & Barto 2018, example 4.1)."""
    return gridworld(["G...", "....", "....", "...G"], gamma=gamma)


def gridworld_5x5(*, gamma: Real = 0.9) -> MDP:
    """Two cells pay 10 and 5 and throw the agent down; an edge costs 1 (Sutton & Barto, example 3.5)."""
    successors = _neighbours(np.zeros((5, 5), bool))
    rewards = np.where(successors == np.arange(25)[:, None], -1, 0)
    successors[1], rewards[1], successors[3], rewards[3] = 21, 10, 13, 5
    mdp = MDP.from_sparse(successors[..., None], np.ones((25, 4, 1)), rewards, gamma)
    return mdp.with_layout(Layout((5, 5), _ARROWS))


def cliff_walking(*, gamma: Real = 1.0) -> MDP:
    """The shortest path runs along a cliff, and a fall costs 100 (Sutton & Barto 2018, example 6.6)."""
    return gridworld(["." * 12] * 3 + ["S" + "C" * 10 + "G"], gamma=gamma)


def windy_gridworld(*, gamma: Real = 1.0) -> MDP:
    """Cross at -1 a move, while each column's wind blows upwards (Sutton & Barto 2018, example 6.5)."""
    wind, cells = np.tile([0, 0, 0, 1, 1, 1, 2, 2, 1, 0], 7), "." * 30 + "S......G.." + "." * 30
    row, column = np.divmod(_neighbours(np.zeros((7, 10), bool)), 10)
    successors = np.maximum(row - wind[:, None], 0) * 10 + column
    goal = np.arange(70) == cells.index("G")
    mdp = MDP.from_sparse(successors[..., None], np.ones((70, 4, 1)), -1, gamma, terminated=goal, start=30)
    return mdp.with_layout(Layout((7, 10), _ARROWS, cells))


def dyna_maze(*, gamma: Real = 0.95) -> MDP:
    """A maze that pays 1 at its goal, 14 moves away (Sutton & Barto 2018, example 8.1)."""
    drawing = [".......#G", "..#....#.", "S.#....#.", "..#......", ".....#...", "........."]
    return gridworld(drawing, gamma=gamma, step_reward=0, goal_reward=1)


def _read(drawing: str | Sequence[str]) -> np.ndarray:
    lines = drawing.splitlines() if isinstance(drawing, str) else drawing
    rows = [row for line in lines if (row := "".join("".join(line).split()).upper().replace("F", "."))]
    for number, row in enumerate(rows):
        if len(row) != len(rows[0]):
            raise ValueError(f"Row {number} of the grid has {len(row)} cells, but row 0 has {len(rows[0])}.")
        if strange := set(row) - set(_CELLS):
            column = min(map(row.index, strange))
            raise ValueError(
                f"Row {number}, column {column} of the grid is {row[column]!r}. Use one of {_CELLS}"
            )
    if not set("".join(rows)) & set(".S"):
        raise ValueError("The grid has no floor to start on. Draw at least one . or S.")
    return np.array(rows).view("U1").reshape(len(rows), -1)


def _neighbours(walls: Bool[np.ndarray, "rows columns"]) -> Int[np.ndarray, "S 4"]:
    cell = np.arange(walls.size).reshape(walls.shape)
    around = np.pad(np.where(walls, -1, cell), 1, constant_values=-1)
    beside = np.stack([around[:-2, 1:-1], around[1:-1, 2:], around[2:, 1:-1], around[1:-1, :-2]], -1)
    return np.where(beside < 0, cell[..., None], beside).reshape(-1, 4)
