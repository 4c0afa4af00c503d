"""What the host loop asks of a batch of simulators."""

from typing import Any, NamedTuple, Protocol

import numpy as np
from jaxtyping import Bool, Float, Int, Shaped

from rljax.types import Spec


class View(NamedTuple):
    """What N copies show. The arrays are the caller's own: no simulator writes to them again."""

    obs: Any
    allowed: Any
    """Bool [N, actions], or None."""


class Step(NamedTuple):
    reward: Float[np.ndarray, " N"]
    terminated: Bool[np.ndarray, " N"]
    truncated: Bool[np.ndarray, " N"]
    reached: View
    """Before any reset."""
    view: View
    """What to act on next."""
    real: Bool[np.ndarray, " N"] | None = None
    """False where a copy ignored its action and only reset. None if that never happens."""


class Simulator(Protocol):
    size: int
    spec: Spec

    def reset(self, seeds: Int[np.ndarray, " N"]) -> View: ...

    def step(
        self, actions: Shaped[np.ndarray, "N ..."], wanted: Bool[np.ndarray, " N"] | None = None
    ) -> Step:
        """Step every copy. Those that are not `wanted` may be left where they stand."""
        ...

    def render(self) -> Any:
        """Draw the first copy, or return None."""
        ...
