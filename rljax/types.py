"""The records that agents, environments and loops pass to one another."""

import dataclasses
from typing import Any, NamedTuple, TypeAlias

import jax
from jaxtyping import Array, ArrayLike, Bool, Float, PyTree, Shaped

from rljax.config import check_count
from rljax.faults import Faults
from rljax.spaces import Box, Discrete, Space, Spaces

Obs: TypeAlias = PyTree[Shaped[Array, "..."]]
Action = Shaped[Array, "..."]
Mask = Bool[Array, "*batch actions"] | None
Memory = Any
"""A recurrent policy's carry: a pytree with one row for each environment, or None."""


@dataclasses.dataclass(frozen=True)
class Spec:
    """What an agent may know about an environment before it acts."""

    observation_space: Spaces
    action_space: Space
    time_limit: int | None = None
    masked: bool = False
    """Whether each observation comes with the actions that it allows."""

    def __post_init__(self) -> None:
        for space in (*jax.tree.leaves(self.observation_space), self.action_space):
            if not isinstance(space, Discrete | Box):
                raise TypeError(f"A space must be an rljax.spaces.Discrete or Box, but got {space!r}.")
        if self.masked and not isinstance(self.action_space, Discrete):
            raise ValueError(f"Only discrete actions can be masked, but the space is {self.action_space}.")
        if self.time_limit is not None:
            vars(self)["time_limit"] = check_count("time_limit", self.time_limit)

    def __hash__(self) -> int:
        return hash((*jax.tree.leaves(self.observation_space), self.action_space, self.time_limit))


class Decision(NamedTuple):
    """What a policy chose for a batch of observations."""

    action: Action
    """As drawn: the environment clips a continuous action to its bounds."""
    log_prob: Float[Array, " N"]
    memory: Memory = None


class Transition(NamedTuple):
    """One step. A block of them has the leading axes [unroll, num_envs]."""

    obs: Obs
    action: Action
    log_prob: Float[Array, "*batch"]
    reward: Float[Array, "*batch"]
    next_obs: Obs
    """The true successor, before any reset."""
    first: Bool[Array, "*batch"]
    """The step follows a reset: drop whatever was carried."""
    terminated: Bool[Array, "*batch"]
    """The episode reached an end with no future: do not bootstrap."""
    truncated: Bool[Array, "*batch"]
    """The episode timed out: bootstrap, but look no further."""
    allowed: Mask = None
    next_allowed: Mask = None

    @property
    def ended(self) -> Bool[Array, "*batch"]:
        return self.terminated | self.truncated


class Mean(NamedTuple):
    """A metric reported as Σ total / Σ weight over a window, and as NaN if there was no weight."""

    total: Float[ArrayLike, "..."]
    weight: Shaped[ArrayLike, ""]


class Count(NamedTuple):
    """A metric reported as its sum over a window."""

    total: Shaped[ArrayLike, "..."]


Metrics = dict[str, Mean | Count | Faults | ArrayLike]
"""What `learn` reports. A bare value is averaged over blocks; a `Faults` joins the run's."""
