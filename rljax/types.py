"""The records that agents, environments and loops pass to one another."""

import dataclasses
from typing import Any, NamedTuple, TypeAlias

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Bool, Float, PyTree, Shaped

from rljax.config import check_count, check_positive
from rljax.faults import Faults
from rljax.spaces import Box, Discrete, Space, Spaces, zeros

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
    players: int = 1
    """Members of a team, who share one policy and one reward. An agent sees a stream for each."""
    frame_stack: int = 1
    """How many frames an observation holds along its first axis, oldest first. Replay keeps each once."""
    reward_limit: float | None = None
    """Agents learn from rewards clipped to ± this. Reported returns are not clipped."""

    def __post_init__(self) -> None:
        for space in (*jax.tree.leaves(self.observation_space), self.action_space):
            if not isinstance(space, Discrete | Box):
                raise TypeError(f"A space must be an rljax.spaces.Discrete or Box, but got {space!r}.")
        if self.masked and not isinstance(self.action_space, Discrete):
            raise ValueError(f"Only discrete actions can be masked, but the space is {self.action_space}.")
        if self.time_limit is not None:
            vars(self)["time_limit"] = check_count("time_limit", self.time_limit)
        if self.reward_limit is not None:
            vars(self)["reward_limit"] = check_positive("reward_limit", self.reward_limit)
        vars(self).update({name: check_count(name, vars(self)[name]) for name in ("players", "frame_stack")})
        if self.frame_stack > 1 and getattr(self.observation_space, "shape", ())[:1] != (self.frame_stack,):
            raise ValueError(
                f"A stack of {self.frame_stack} frames needs a Box whose first axis has that length, "
                f"but the observation space is {self.observation_space}."
            )

    def __hash__(self) -> int:
        return hash((*jax.tree.leaves(self.observation_space), self.action_space, self.time_limit))


class Decision(NamedTuple):
    """What a policy chose for a batch of observations."""

    action: Action
    """As drawn: the environment clips a continuous action to its bounds."""
    log_prob: Float[Array, " N"]
    memory: Memory = None


class Transition(NamedTuple):
    """One step. A block of them has the leading axes [unroll, num_envs × players]."""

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

    @staticmethod
    def blank(spec: Spec, *batch: int) -> "Transition":
        """Make transitions with the spec's shapes and dtypes, in which nothing happens."""
        obs, actions = zeros(spec.observation_space, *batch), spec.action_space
        mask = jnp.ones((*batch, actions.n), bool) if spec.masked and isinstance(actions, Discrete) else None
        zero, no = jnp.zeros(batch, jnp.float32), jnp.zeros(batch, bool)
        action = jnp.zeros(
            (*batch, *actions.shape), jnp.int32 if isinstance(actions, Discrete) else jnp.float32
        )
        return Transition(obs, action, zero, zero, obs, no, no, no, mask, mask)


class Mean(NamedTuple):
    """A metric reported as Σ total / Σ weight over a window, and as NaN if there was no weight."""

    total: Float[ArrayLike, "..."]
    weight: Shaped[ArrayLike, ""]


class Count(NamedTuple):
    """A metric reported as its sum over a window."""

    total: Shaped[ArrayLike, "..."]


Metrics = dict[str, Mean | Count | Faults | ArrayLike]
"""What `learn` reports. A bare value is averaged over blocks; a `Faults` joins the run's."""
