"""A finite MDP as an environment."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jaxtyping import Array, Bool, Float, Int, Key, UInt32

from rljax.config import count, is_traced
from rljax.dp import MDP, precision
from rljax.dp.policies import check_model
from rljax.envs.task import Task
from rljax.inputs import array_module, on_host
from rljax.keys import uniform_below, word
from rljax.spaces import Discrete
from rljax.types import Mask, Spec

Index = Int[Array, ""]


class Lotteries(struct.PyTreeNode):
    """Discrete distributions of any lengths, laid end to end. A draw is a binary search."""

    bounds: Int[Array, " lotteries+1"]
    """Where each begins."""
    thresholds: UInt32[Array, " outcomes"]
    """Cumulative chances, in units of 2^-32."""
    depth: int | None = struct.field(pytree_node=False)
    """The steps of that search, or `None` if the outcomes of each lottery are equally likely."""

    @staticmethod
    def of(lottery: Any, chance: Any, lotteries: int) -> "Lotteries":
        """Take each outcome's lottery, in order, and its chance."""
        xp = array_module(lottery, chance)
        bounds = xp.searchsorted(lottery, np.arange(lotteries + 1)).astype(np.int32)
        longest = len(lottery) if is_traced(lottery) else int(np.diff(bounds).max())
        rank, depth = np.arange(len(lottery)) - bounds[lottery], (longest - 1).bit_length()
        even = xp is np and np.allclose(chance, chance[bounds[lottery]], rtol=1e-12, atol=0)
        chance = chance.astype(float)
        for level in range(depth):  # One running sum over all the lotteries would round small chances away.
            chance = chance + xp.where(rank >= 2**level, xp.roll(chance, 2**level), 0)
        units = xp.round(chance / xp.maximum(chance[bounds[lottery + 1] - 1], 1e-30) * 2.0**32)
        return Lotteries(
            bounds, xp.minimum(units, 2.0**32 - 1).astype(np.uint32), None if even and depth else depth
        )

    def draw(self, key: Key[Array, ""], lottery: Any) -> Index:
        bounds, thresholds = jnp.asarray(self.bounds), jnp.asarray(self.thresholds)
        low, high = bounds[lottery], bounds[lottery + 1] - 1
        if self.depth == 0:
            return high
        bits = word(key)
        if self.depth is None:
            return low + uniform_below(bits, high - low + 1)

        def halve(_: Any, ends: tuple[Index, Index]) -> tuple[Index, Index]:
            middle = ends[0] + (ends[1] - ends[0]) // 2
            past = thresholds[middle] > bits
            return jnp.where(past, ends[0], middle + 1), jnp.where(past, middle, ends[1])

        return jax.lax.fori_loop(0, self.depth, halve, (low, high), unroll=self.depth <= 3)[1]


class Tables(struct.PyTreeNode):
    starts: Lotteries
    first_state: Int[Array, " starts"]
    moves: Lotteries
    next_state: Int[Array, " transitions"]
    reward: Float[Array, " transitions"]
    terminated: Bool[Array, " transitions"]
    allowed: Bool[Array, "S A"] | None


class FiniteTask(Task, kw_only=True):
    """It observes the state's index, and pays the reward of the transition that was drawn."""

    tables: Tables
    states: int = count(1)
    actions: int = count(1)

    @property
    def observation_space(self) -> Discrete:
        return Discrete(self.states)

    @property
    def action_space(self) -> Discrete:
        return Discrete(self.actions)

    @property
    def spec(self) -> Spec:
        masked = self.tables.allowed is not None
        return Spec(self.observation_space, self.action_space, self.time_limit, masked)

    def start(self, key: Key[Array, ""]) -> Index:
        return jnp.asarray(self.tables.first_state)[self.tables.starts.draw(key, 0)]

    def advance(self, key: Key[Array, ""], state: Index, action: Index) -> tuple[Index, Array, Array]:
        tables = jax.tree.map(jnp.asarray, self.tables)
        row = tables.moves.draw(key, state * self.actions + action)
        return tables.next_state[row], tables.reward[row], tables.terminated[row]

    def allowed(self, state: Index) -> Mask:
        return None if self.tables.allowed is None else jnp.asarray(self.tables.allowed)[state]


def from_mdp(mdp: MDP, time_limit: int | None = None) -> FiniteTask:
    """Make an environment that samples `mdp`, with its masks and start. γ is left to the agent."""
    mdp = on_host(check_model(mdp))
    rows, states, actions = mdp.to_rows(), mdp.num_states, mdp.num_actions
    first_state = np.arange(states) if is_traced(mdp) else np.flatnonzero(mdp.start)
    tables = Tables(
        Lotteries.of(np.zeros_like(first_state), mdp.start[first_state], 1),
        first_state.astype(np.int32),  # type: ignore[arg-type]
        Lotteries.of(rows.state * actions + rows.action, rows.probability, states * actions),
        rows.next_state,
        rows.reward.astype(np.float32),
        rows.terminated,
        mdp.allowed if mdp.masked else None,
    )
    tables = precision.copied(np.dtype(np.float32), tables)
    return FiniteTask(tables=tables, states=states, actions=actions, time_limit=time_limit)
