"""Ready models: the textbook's, grids, and random ones."""

from rljax.dp.problems.chains import baird, boyan_chain, chain_walk
from rljax.dp.problems.generated import random_mdp
from rljax.dp.problems.grids import (
    cliff_walking,
    dyna_maze,
    gridworld,
    gridworld_4x4,
    gridworld_5x5,
    slippery_grid,
    windy_gridworld,
)
from rljax.dp.problems.textbook import car_rental, forest, gambler, random_walk, simple_growth

__all__ = [
    "baird",
    "boyan_chain",
    "car_rental",
    "chain_walk",
    "cliff_walking",
    "dyna_maze",
    "forest",
    "gambler",
    "gridworld",
    "gridworld_4x4",
    "gridworld_5x5",
    "random_mdp",
    "random_walk",
    "simple_growth",
    "slippery_grid",
    "windy_gridworld",
]
