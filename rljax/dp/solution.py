"""What a solver returns, or raises."""

from typing import TYPE_CHECKING, Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from flax import struct
from jaxtyping import Array, Bool, Float, Int, Shaped

from rljax.dp.layout import FINAL_CELLS, Layout
from rljax.plot import planning

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


class ConvergenceError(RuntimeError, ValueError):
    """A solver could not prove an answer. `solution`, if there is one, is how far it got."""

    def __init__(self, message: str, solution: Any = None) -> None:
        super().__init__(message)
        self.solution = solution


class History(NamedTuple):
    """One entry for each iteration. Under a transformation, those past the last are NaN or -1."""

    residuals: Float[Array, " iterations"]
    """The largest |TV - V| of `values`."""
    error_bounds: Float[Array, " iterations"]
    """What the solver would have stated, had it stopped there. Without discounting these are infinite."""
    values: Float[Array, "iterations S"]
    """The iterates themselves. The solver's answer is the last one, moved to the middle of its bounds."""
    policies: Shaped[Array, "iterations S ..."]
    """The policy that was followed to reach `values`."""

    @staticmethod
    def blank(length: int, values: Array, policy: Array) -> "History":
        def unwritten(like: Array) -> Array:
            filler = jnp.nan if jnp.issubdtype(like.dtype, jnp.floating) else -1
            return jnp.full((length, *like.shape), filler, like.dtype)

        return History(*map(unwritten, (values[0], values[0], values, policy)))


class Plan(NamedTuple):
    values: Float[Array, "horizon+1 S"]
    """`values[t]` is what is still to be earned after t steps."""
    policy: Int[Array, "horizon S"]
    error_bound: Float[Array, ""]
    """Only rounding counts here."""


class Solution(struct.PyTreeNode):
    values: Float[Array, " S"]
    action_values: Float[Array, "S A"]
    """Minus infinity for masked actions."""
    policy: Int[Array, " S"] | Float[Array, "S A"]
    """An action for each state; from soft value iteration, probabilities."""
    error_bound: Float[Array, ""]
    """No value is further than this from the true one, rounding included."""
    converged: Bool[Array, ""]
    iterations: Int[Array, ""]
    """How many times the policy was evaluated, in part or in full, and improved."""
    history: History | None = None
    layout: Layout | None = struct.field(pytree_node=False, default=None)

    def plot(self, *, title: str | None = None, ax: "Axes | None" = None) -> "Figure":
        """Draw the values and the policy: as a map if the model has a layout, and otherwise by state."""
        if np.ndim(self.values) != 1:
            raise ValueError("This is a batch of solutions. Take one with jax.tree.map(lambda x: x[0], ...).")
        if self.layout is None:
            return planning.value_profile(self.values, self.likeliest_actions(), title=title, ax=ax)
        values, labels = np.reshape(self.values, self.layout.shape), self.action_labels()
        values = np.where(labels == "#", np.nan, values)
        return planning.value_map(values, labels, title=title, ax=ax)

    def plot_convergence(self, *, label: str | None = None, ax: "Axes | None" = None) -> "Figure":
        """Draw the residual and the error bound of each iteration."""
        if self.history is None:
            raise ValueError("This solution has no history. Solve with history=True.")
        return planning.convergence(self.history.residuals, self.history.error_bounds, label=label, ax=ax)

    def likeliest_actions(self) -> Int[np.ndarray, " S"]:
        policy = np.asarray(self.policy)
        return policy if policy.ndim == 1 else policy.argmax(1)

    def action_labels(self) -> Shaped[np.ndarray, "..."]:
        """Name each state's action, in the layout's shape. A cell where nobody acts shows its own letter."""
        layout, actions = self.layout, self.likeliest_actions()
        if layout is None:
            return actions.astype(str)
        labels = actions.astype(str) if layout.actions is None else np.array(layout.actions)[actions]
        if layout.cells is not None:
            cells = np.array(list(layout.cells))
            labels = np.where(np.isin(cells, list(FINAL_CELLS)), cells, labels)
        return labels.reshape(layout.shape)
