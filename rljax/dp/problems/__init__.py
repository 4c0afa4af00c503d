"""Ready models: the textbook's, grids, and random ones."""

from rljax.dp.problems.generated import random_mdp
from rljax.dp.problems.grids import gridworld, gridworld_4x4, gridworld_5x5, slippery_grid
from rljax.dp.problems.textbook import car_rental, forest, gambler, simple_growth

__all__ = [
    "car_rental",
    "forest",
    "gambler",
    "gridworld",
    "gridworld_4x4",
    "gridworld_5x5",
    "random_mdp",
    "simple_growth",
    "slippery_grid",
]
