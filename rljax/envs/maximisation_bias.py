"""A task on which the largest of several noisy estimates misleads."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Int, Key

from rljax.config import Real, check_count, check_finite, count, or_none, real, static
from rljax.envs.task import Task
from rljax.spaces import Discrete


class MaximisationBias(Task, kw_only=True):
    """From state 0, right (1) ends at once and left (0) leads on (Sutton & Barto 2018, example 6.7).

    Each action of state 1 ends the episode with a normal reward of variance 1. So left is a mistake,
    and an episode that made it lasts two steps.
    """

    actions: int = count(10, low=2)
    mean: Real = real(-0.1, check_finite)
    time_limit: int | None = static(2, or_none(check_count))

    observation_space = Discrete(2)

    @property
    def action_space(self) -> Discrete:
        return Discrete(self.actions)

    def start(self, key: Key[Array, ""]) -> Int[Array, ""]:
        return jnp.int32(0)

    def advance(
        self, key: Key[Array, ""], state: Int[Array, ""], action: Int[Array, ""]
    ) -> tuple[Array, Array, Array]:
        reward = jnp.where(state == 1, self.mean + jax.random.normal(key), 0)
        return jnp.int32(1), reward, (state == 1) | (action == 1)

    def allowed(self, state: Int[Array, ""]) -> Bool[Array, " actions"]:
        return (state == 1) | (jnp.arange(self.actions) < 2)
