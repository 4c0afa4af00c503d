"""A finite Markov decision process."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jaxtyping import Array, Bool, Float

from rljax import inputs
from rljax.config import Real, check_fraction, is_traced
from rljax.dp import building, drafts, precision, tables
from rljax.dp.dynamics import Dynamics
from rljax.dp.layout import Layout
from rljax.dp.transitions import Entries, Sparse
from rljax.inputs import array_module
from rljax.placement import host_memory_budget

_BYTES_PER_TRANSITION = 60  # At the peak of building and solving a float64 model.


@struct.dataclass
class MDP:
    """A checked model, as a pytree. Make one with a `from_...` method; all of them take these keywords.

    terminated: Which transitions end the episode. They pay their reward and have no future value.
        With arrays it may also be [S, A], or [S] for terminal states, which are worth 0.
    allowed: [S, A], which actions may be taken. The rows and rewards of the others are ignored.
    start: [S] probabilities of an episode's first state, or that state. By default any that is not terminal.

    Values are checked when they are concrete. A traced model that is malformed gives NaN.
    """

    dynamics: Dynamics
    endings: Entries | None
    """The weights of the transitions that end the episode, which `dynamics` leaves out."""
    payoffs: Entries | None
    """Each transition's reward, if they were given one by one."""
    terminal: Bool[Array, " S"] | None
    start: Float[Array, " S"]
    masked: bool = struct.field(pytree_node=False)
    undiscounted: bool = struct.field(pytree_node=False)
    """γ was 1 when the model was made. That selects other algorithms, so it must be known when compiling."""
    layout: Layout | None = struct.field(pytree_node=False, default=None)

    @staticmethod
    def from_dense(
        transitions: Any,
        rewards: Any,
        gamma: Real,
        *,
        terminated: Any = None,
        allowed: Any = None,
        start: Any = None,
    ) -> "MDP":
        """Take probabilities [state, action, next state], and rewards [S], [S, A] or [S, A, S]."""
        return _make(drafts.dense(transitions, rewards, terminated, allowed), gamma, start)

    @staticmethod
    def from_sparse(
        successors: Any,
        probabilities: Any,
        rewards: Any,
        gamma: Real,
        *,
        terminated: Any = None,
        allowed: Any = None,
        start: Any = None,
    ) -> "MDP":
        """Take successors and their probabilities, [S, A, K] each, and rewards [S], [S, A] or [S, A, K].

        A successor may repeat. Pad with probability 0; if that would be most of the array, use `from_rows`.
        """
        return _make(drafts.sparse(successors, probabilities, rewards, terminated, allowed), gamma, start)

    @staticmethod
    def from_rows(
        state: Any,
        action: Any,
        next_state: Any,
        probability: Any,
        reward: Any,
        terminated: Any = None,
        *,
        gamma: Real,
        allowed: Any = None,
        start: Any = None,
    ) -> "MDP":
        """Take one row for each transition, in any order, as five columns. `terminated` is a sixth.

        A pair that is in no row is masked. Memory follows the number of rows, however uneven the pairs are.
        """
        draft = drafts.rows(state, action, next_state, probability, reward, terminated, allowed)
        return _make(draft, gamma, start)

    @staticmethod
    def from_table(table: Any, gamma: Real, *, allowed: Any = None, start: Any = None) -> "MDP":
        """Take the rows of `from_rows` as a list of tuples, a 2-D array, or a data frame with those names."""
        return _make(drafts.rows(*tables.of_table(table), allowed), gamma, start)

    @staticmethod
    def from_scipy(
        transitions: Any,
        rewards: Any,
        gamma: Real,
        *,
        state: Any = None,
        action: Any = None,
        terminated: Any = None,
        allowed: Any = None,
        start: Any = None,
    ) -> "MDP":
        """Take a SciPy sparse matrix with a row for each pair, or a list of [S, S] ones, one for each action.

        Row `s * A + a` is state s and action a, unless `state` and `action` list each row's pair. `rewards`
        are [rows], [S] or [S, A], and `terminated` is [rows] or [S, A].
        """
        rows, states = tables.of_scipy(transitions, rewards, terminated, state, action)
        return _make(drafts.rows(*rows, allowed, states), gamma, start)

    @staticmethod
    def from_gymnasium(env: Any, gamma: Real) -> "MDP":
        """Read the table of a toy-text environment or its id. Wrappers, time limits too, are left out."""
        rows, start, layout = tables.of_gymnasium(env)
        return _make(drafts.rows(*rows, None), gamma, start).with_layout(layout)

    @property
    def num_states(self) -> int:
        return self.dynamics.rewards.shape[-1]

    @property
    def num_actions(self) -> int:
        return self.dynamics.rewards.shape[-2]

    @property
    def dtype(self) -> np.dtype:
        return self.dynamics.rewards.dtype

    @property
    def gamma(self) -> Float[Array, ""]:
        return self.dynamics.gamma

    @property
    def rewards(self) -> Float[Array, "S A"]:
        """Expected rewards, and minus infinity for masked actions."""
        return self.dynamics.rewards.mT

    @property
    def allowed(self) -> Bool[Array, "S A"]:
        return self.dynamics.allowed.mT

    def with_gamma(self, gamma: Real) -> "MDP":
        checks = inputs.Checks()
        gamma, undiscounted = _discount(gamma, self.dtype, checks)
        dynamics = self.dynamics.replace(gamma=checks.spoil(gamma))
        return dataclasses.replace(self, dynamics=dynamics, undiscounted=undiscounted)

    def with_rewards(self, rewards: Any) -> "MDP":
        """Return the model with other rewards, [S] or [S, A]."""
        checks, states, actions = inputs.Checks(), self.num_states, self.num_actions
        rewards = inputs.shaped("rewards", rewards, S=(states,), S_A=(states, actions))
        rewards = rewards.astype(
            jax.dtypes.canonicalize_dtype(self.dtype) if is_traced(rewards) else self.dtype
        )
        allowed, terminal = inputs.on_host((self.dynamics.rewards, self.terminal))
        acts = allowed != -np.inf if terminal is None else (allowed != -np.inf) & ~terminal
        rewards = building.masked_rewards(drafts.for_pairs(rewards, states, actions), acts, terminal, checks)
        checks.refuse(allowed != allowed, str)  # A malformed traced model stays so.
        rewards = precision.copied(self.dtype, checks.spoil(rewards))
        dynamics = self.dynamics.replace(rewards=rewards, cancelled=np.zeros((), rewards.dtype))
        return dataclasses.replace(self, dynamics=dynamics, payoffs=None)

    def with_layout(self, layout: Layout | None) -> "MDP":
        if layout and layout.shape[0] * layout.shape[1] != self.num_states:
            raise ValueError(f"A layout of shape {layout.shape} does not hold {self.num_states} states.")
        return dataclasses.replace(self, layout=layout)

    def to_rows(self) -> tables.Rows:
        """List the transitions that can happen, by state and action, as NumPy columns.

        A terminal state ends at once. A traced model lists those of probability 0 too, to keep its shapes.
        """
        model, xp = inputs.on_host(self), array_module(self)
        layout, endings = model.dynamics.transitions, model.endings
        action, state = np.indices(layout.shape, np.int32)
        chances = layout.chances(layout.weights if endings is None else layout.weights + endings)
        columns = (
            layout.of_pair(state),
            layout.of_pair(action),
            layout.of_successor(state[0]),
            chances,
            layout.of_pair(model.dynamics.rewards) if model.payoffs is None else model.payoffs,
            False if endings is None else endings > 0,
        )
        listed = np.ones(chances.shape, bool) if is_traced(self) else chances > 0
        rows = [xp.broadcast_to(column, listed.shape)[listed] for column in columns]
        if model.terminal is not None and not is_traced(self):
            at = np.broadcast_to(model.terminal, state.shape)
            ends = np.broadcast_arrays(state[at], action[at], state[at], 1, 0, True)
            rows = [np.append(old, new.astype(old.dtype)) for old, new in zip(rows, ends, strict=True)]
        order = xp.argsort(rows[0] * self.num_actions + rows[1], stable=True)
        return tables.Rows(*(column[order] for column in rows))

    def __repr__(self) -> str:
        if not hasattr(self.dynamics.rewards, "shape"):  # JAX fills pytrees with placeholders.
            return "MDP(...)"
        kind = "sparse" if isinstance(self.dynamics.transitions, Sparse) else "dense"
        size = f"{self.num_states:,} states, {self.num_actions} actions"
        return f"MDP({size}, γ = {self.gamma!s}, {kind}, {self.dtype})"


def check_fits(transitions: float) -> None:
    """Refuse to generate a model that memory cannot hold."""
    size, budget = _BYTES_PER_TRANSITION * transitions, host_memory_budget()
    if size > budget:
        raise MemoryError(
            f"A model of {transitions:,.0f} transitions needs about {size / 1e9:,.0f} GB, "
            f"but {budget / 1e9:,.0f} GB can be used here. Make it smaller."
        )


def _discount(gamma: Real, dtype: np.dtype, checks: inputs.Checks) -> tuple[Any, bool]:
    gamma = check_fraction("gamma", gamma)
    if not is_traced(gamma):
        return np.asarray(gamma, dtype), bool(gamma == 1)
    checks.refuse(~((gamma >= 0) & (gamma <= 1)), str)
    return jnp.asarray(gamma, jax.dtypes.canonicalize_dtype(dtype)), False


def _make(draft: drafts.Draft, gamma: Real, start: Any) -> MDP:
    checks, dtype = inputs.Checks(), draft.transitions.weights.dtype
    gamma, undiscounted = _discount(gamma, dtype, checks)
    dynamics, endings, payoffs, terminal = building.finish(draft, gamma, checks)
    states = dynamics.rewards.shape[1]
    live = np.ones(states, bool) if terminal is None else ~terminal
    if start is None:
        checks.refuse(~live.any(), lambda: "Every state is terminal.")
        start = live.astype(dtype) / live.sum().astype(dtype)
    else:
        start = inputs.distribution("start", start, states, dtype, checks)
        checks.refuse((start > 0) & ~live, lambda s: f"Episodes may start in state {s}, which is terminal.")
    dynamics = dynamics.replace(rewards=checks.spoil(dynamics.rewards))
    mdp = MDP(
        dynamics,
        endings,
        payoffs if payoffs is None else checks.spoil(payoffs),
        terminal,
        start,
        draft.allowed is not None,
        undiscounted,
    )
    return precision.copied(dtype, mdp)
