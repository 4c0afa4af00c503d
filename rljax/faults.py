"""What can go wrong inside compiled code, where nothing can be raised."""

import warnings
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jaxtyping import Array, Bool

from rljax.config import is_traced

Flag = bool | Bool[Array, "*runs"]

_MISUSE = {
    "no_legal_action": "A live state allowed no action. Allow one, or end the episode there.",
    "illegal_action": "An action was masked or out of range. Take allowed ones, by chances that sum to 1.",
    "bad_observation": "A discrete observation was out of range. Correct the observation space.",
    "episode_overflow": "An episode outlasted max_episode_steps. Raise that, or set a time limit.",
    "model_overflow": "A state and action had more outcomes than max_successors. Raise that.",
    "uncovered_action": "behaviour never takes an action that policy does. Give each such action a chance.",
}


class DivergenceWarning(RuntimeWarning):
    """A run met NaN or infinity."""


class FaultError(ValueError):
    """An agent or environment broke its contract at run time. `result` holds what the call had made."""

    result: Any


class Faults(struct.PyTreeNode):
    """One flag for each fault, raised from the moment that it first happened."""

    non_finite: Flag = False
    """NaN or infinity in an observation, action or reward, or in what the agent has learnt."""
    no_legal_action: Flag = False
    illegal_action: Flag = False
    bad_observation: Flag = False
    episode_overflow: Flag = False
    model_overflow: Flag = False
    uncovered_action: Flag = False

    def __or__(self, other: "Faults") -> "Faults":
        return jax.tree.map(jnp.logical_or, self, other)

    def __bool__(self) -> bool:
        return bool(self.names())

    def any(self) -> Flag:
        """Tell, for each run, whether anything went wrong."""
        return sum(jax.tree.leaves(self)) > 0

    def names(self) -> list[str]:
        """List the faults that any run had."""
        return [name for name, flag in vars(self).items() if np.asarray(flag).any()]

    def report(self, result: Any) -> None:
        """Raise on misuse and warn of divergence. Under a JAX transformation the flags alone tell."""
        names = [] if is_traced(self) else self.names()
        if "non_finite" in names and "illegal_action" in names:
            names.remove("illegal_action")  # A symptom: NaN scores choose anything.
        for name in names:
            if name in _MISUSE:
                error = FaultError(_MISUSE[name])
                error.result = result
                raise error
        if names:
            message = "NaN or infinity appeared. Lower learning_rate, and check the environment's outputs."
            warnings.warn(message, DivergenceWarning, stacklevel=3)


def has_non_finite(tree: Any) -> Flag:
    floats = [leaf for leaf in jax.tree.leaves(tree) if jnp.issubdtype(jnp.result_type(leaf), jnp.floating)]
    return ~jnp.isfinite(jnp.concatenate([jnp.ravel(leaf) for leaf in floats])).all() if floats else False
