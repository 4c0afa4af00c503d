"""A continuous observation, cut into cells."""

import dataclasses
import math
from typing import Any

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Int, Key

from rljax.config import INT32_MAX, Settings, check_count, real, static
from rljax.envs.protocol import Env, Outcome, Situation
from rljax.envs.registry import make
from rljax.spaces import Box, Discrete
from rljax.types import Action, Obs, Spec


def _numbers(name: str, given: Any) -> tuple[float, ...]:
    return tuple(np.ravel(np.asarray(given, float)).tolist())


class Discretised(Settings):
    """`env`, observing which cell of an even grid its observation is in. Beyond the edge counts as the edge.

    `bins`, `low` and `high` are one number, or one for each entry. The bounds are by default the space's own.
    """

    env: Env = real(check=lambda _, env: make(env))
    bins: Any = static(10, lambda name, bins: tuple(check_count(name, n) for n in np.ravel(bins)))
    low: Any = static(None, _numbers)
    high: Any = static(None, _numbers)

    def __post_init__(self) -> None:
        super().__post_init__()
        self._grid()

    @property
    def spec(self) -> Spec:
        return dataclasses.replace(
            self.env.spec, observation_space=Discrete(math.prod(self._grid()[0].tolist()))
        )

    def cell(self, obs: Obs) -> Int[Array, ""]:
        """Number the cell of one observation, with the last entry changing fastest. NaN is in no cell."""
        bins, low, high = self._grid()
        position = (jnp.ravel(jnp.asarray(obs)) - low) * (bins / (high - low))
        parts = jnp.clip(jnp.floor(position), 0, bins - 1).astype(jnp.int32)
        cell = jnp.ravel_multi_index(tuple(parts), bins.tolist(), mode="clip")
        return jnp.where(jnp.isnan(position).any(), -1, cell).astype(jnp.int32)

    def reset(self, key: Key[Array, ""]) -> Situation:
        situation = self.env.reset(key)
        return situation._replace(obs=self.cell(situation.obs))

    def step(self, key: Key[Array, ""], state: Any, action: Action) -> tuple[Situation, Outcome]:
        situation, outcome = self.env.step(key, state, action)
        return situation._replace(obs=self.cell(situation.obs)), outcome._replace(
            next_obs=self.cell(outcome.next_obs)
        )

    def _grid(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        space = self.env.spec.observation_space
        if not isinstance(space, Box):
            raise ValueError(f"Only a Box can be cut into cells, but the observation space is {space}.")
        given = {
            "bins": self.bins,
            "low": self.low or space.low.ravel(),
            "high": self.high or space.high.ravel(),
        }
        for name, numbers in given.items():
            if len(numbers) not in (1, space.low.size):
                raise ValueError(f"{name} must be one number or {space.low.size}, but got {len(numbers)}.")
        bins, low, high = (np.broadcast_to(numbers, space.low.size) for numbers in given.values())
        largest = np.finfo(np.float32).max  # Often written in place of infinity.
        if len(unfit := np.flatnonzero(~((-largest < low) & (low < high) & (high < largest)))):
            entry = unfit[0]
            raise ValueError(
                f"Entry {entry} of the observation runs from {low[entry]:g} to {high[entry]:g}. "
                "Pass a finite low and a larger high."
            )
        if math.prod(bins.tolist()) > INT32_MAX:
            raise ValueError(
                f"{len(bins)} entries in these bins make too many cells. Use fewer bins, or DQN."
            )
        return bins, low, high
