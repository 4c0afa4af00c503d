"""A task whose best policy is stochastic."""

import jax.numpy as jnp
from jaxtyping import Array, Bool, Int, Key

from rljax.config import check_count, or_none, static
from rljax.envs.task import Task
from rljax.spaces import Discrete


class ShortCorridor(Task, kw_only=True):
    """Three cells that look alike, then the goal, at -1 a step (Sutton & Barto 2018, example 13.1).

    Action 1 goes right and action 0 left, except in the middle cell, where they are swapped. The best
    policy takes action 1 with probability 2 - √2; a deterministic one never arrives.
    """

    time_limit: int | None = static(1000, or_none(check_count))

    observation_space = Discrete(1)
    action_space = Discrete(2)

    def start(self, key: Key[Array, ""]) -> Int[Array, ""]:
        return jnp.int32(0)

    def advance(
        self, key: Key[Array, ""], state: Int[Array, ""], action: Int[Array, ""]
    ) -> tuple[Int[Array, ""], float, Bool[Array, ""]]:
        goes_right = (action == 1) != (state == 1)
        cell = jnp.where(goes_right, state + 1, jnp.maximum(state - 1, 0))
        return cell, -1.0, cell == 3

    def observe(self, state: Int[Array, ""]) -> int:
        return 0
