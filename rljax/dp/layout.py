"""How a model's states and actions are shown."""

import dataclasses

FINAL_CELLS = "#GHC"
"""Walls, goals, holes and cliffs: cells in which nobody chooses an action."""


@dataclasses.dataclass(frozen=True)
class Layout:
    shape: tuple[int, int]
    """The rows and columns that the states fill, row by row."""
    actions: tuple[str, ...] | None = None
    """A short label for each action, such as an arrow."""
    cells: str | None = dataclasses.field(default=None, repr=False)
    """A letter for each state, as `problems.gridworld` takes them."""
