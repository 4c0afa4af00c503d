"""The maximum-likelihood MDP of some transitions."""

from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jaxtyping import Array, Bool, Int

from rljax import inputs, placement
from rljax.config import Real, check_count, check_finite, is_traced
from rljax.dp.model import MDP, check_fits
from rljax.inputs import array_module
from rljax.kernels import stored
from rljax.ops.statistics import Tally
from rljax.types import Transition

_END, _UNUSED = -1, -2


class Tallies(struct.PyTreeNode):
    """How often each pair has had each outcome, and what it has paid in all."""

    outcomes: Int[Array, "S A K"]
    """Next states, or the end of the episode."""
    counts: Tally
    rewards: Tally
    allowed: Bool[Array, "S A"] | None

    @staticmethod
    def blank(states: int, actions: int, width: int, *, masked: bool) -> "Tallies":
        shape = states, actions, width
        allowed = jnp.ones(shape[:2], bool) if masked else None
        return Tallies(jnp.full(shape, _UNUSED, jnp.int32), Tally.full(shape), Tally.full(shape[:2]), allowed)

    def add(self, step: Transition) -> tuple[Self, Bool[Array, ""]]:
        """Count one transition between numbered states, and tell whether there was room for its outcome."""
        pair, outcome = (step.obs, step.action), jnp.where(step.terminated, _END, step.next_obs)
        # Slots fill from the front, so an outcome's own comes before any unused one.
        usable = stored((self.outcomes[pair] == outcome) | (self.outcomes[pair] == _UNUSED))
        slot = *pair, jnp.where(usable.any(), usable.argmax(), len(usable))

        def added(tally: Tally, index: Any, term: Any) -> Tally:
            entry = stored(Tally(*(part[index] for part in tally)).add(term))
            return Tally(*(part.at[index].set(new) for part, new in zip(tally, entry, strict=True)))

        allowed = self.allowed
        if allowed is not None:
            # A write past the end is dropped.
            reached = jnp.where(step.terminated, len(allowed), step.next_obs)
            allowed = allowed.at[step.obs].set(step.allowed).at[reached].set(step.next_allowed)
        counts, rewards = added(self.counts, slot, 1), added(self.rewards, pair, step.reward)
        outcomes = self.outcomes.at[slot].set(outcome.astype(jnp.int32))
        return self.replace(outcomes=outcomes, counts=counts, rewards=rewards, allowed=allowed), usable.any()

    def mdp(self, gamma: Real, untried_value: Real, start: Any = None) -> MDP:
        """A pair that was never tried pays `untried_value` and ends the episode."""
        own, xp = inputs.on_host(self), array_module(self, untried_value)
        dtype = np.float32 if is_traced(self) else np.float64
        counts, rewards = (tally.sums.astype(dtype) + tally.lost for tally in (own.counts, own.rewards))
        visits = counts.sum(-1)
        chances = xp.where(visits[..., None] > 0, counts, np.arange(counts.shape[-1]) == 0)
        return MDP.from_sparse(
            xp.maximum(own.outcomes, 0),
            chances / xp.maximum(visits, 1)[..., None],
            xp.where(visits > 0, rewards / xp.maximum(visits, 1), untried_value).astype(dtype),
            gamma,
            terminated=own.outcomes < 0,
            allowed=own.allowed,
            start=start,
        )


def estimate(
    state: Any,
    action: Any = None,
    reward: Any = None,
    next_state: Any = None,
    terminated: Any = False,
    *,
    gamma: Real,
    states: int | None = None,
    actions: int | None = None,
    untried_value: Real | None = None,
) -> MDP:
    """Estimate an MDP from logged transitions: five arrays of one shape, or one block from `rljax.collect`.

    Probabilities are the observed shares, and rewards the observed means. A block also gives the masks
    and the start distribution. Mark only true ends as `terminated`, not time-outs.

    Args:
        gamma: The model's discount.
        states: How many there are; by default up to the largest in the log. Likewise `actions`.
        untried_value: What a pair that is not in the log is worth. By default it is masked, so that a
            plan uses only what was seen, and a state in which nothing was tried is worth 0.
    """
    block = _as_block(state, action, reward, next_state, terminated)
    going = ~block.terminated
    states = _size("states", states, np.append(block.obs, block.next_obs[going]))
    actions = _size(
        "actions", actions or (None if block.allowed is None else block.allowed.shape[1]), block.action
    )
    pair = block.obs.astype(np.int64) * actions + block.action
    distinct = np.unique(pair * (states + 1) + np.where(going, block.next_obs, states))
    width = int(np.unique(distinct // (states + 1), return_counts=True)[1].max())
    check_fits(states * actions * width)
    tallies = inputs.on_host(
        _count(Tallies.blank(states, actions, width, masked=block.allowed is not None), block)
    )
    if untried_value is None:
        tried = tallies.outcomes[..., 0] != _UNUSED
        unseen = True if tallies.allowed is None else tallies.allowed
        tallies = tallies.replace(allowed=np.where(tried.any(1, keepdims=True), tried, unseen))
    start = (
        np.bincount(block.obs[block.first], minlength=states) / block.first.sum()
        if block.first.any()
        else None
    )
    return tallies.mdp(gamma, check_finite("untried_value", untried_value or 0), start)


def _as_block(state: Any, action: Any, reward: Any, next_state: Any, terminated: Any) -> Any:
    """Check a log, and flatten it to [transitions]."""
    if is_traced((state, action, reward, next_state, terminated)):
        raise TypeError("The log decides the model's shape, so it cannot be traced. Use CertaintyEquivalent.")
    first: Any = False
    masks: Any = None, None
    if isinstance(state, Transition):
        first, masks = state.first, (state.allowed, state.next_allowed)
        state, action, reward, next_state, terminated = (
            state.obs, state.action, state.reward, state.next_obs, state.terminated
        )  # fmt: skip
        if not hasattr(state, "shape"):
            raise TypeError(
                "These observations have several parts. Number them first, as np.ravel_multi_index does."
            )
    shape = inputs.numbers("state", state).shape
    if not np.prod(shape):
        raise ValueError("The log has no transitions.")

    def column(name: str, given: Any) -> np.ndarray:
        array = inputs.numbers(name, given)
        return np.broadcast_to(
            inputs.shaped(name, array, transitions=shape) if array.ndim else array, shape
        ).ravel()

    ends, rewards = inputs.flags("terminated", column("terminated", terminated)), column("reward", reward)
    inputs.Checks().refuse(~np.isfinite(rewards), lambda row: f"reward is {rewards[row]} in row {row}.")
    allowed, next_allowed = (mask if mask is None else np.reshape(mask, (len(ends), -1)) for mask in masks)
    here, chosen, there = (
        inputs.indices(name, values).astype(np.int32)
        for name, values in {
            "state": column("state", state),
            "action": column("action", action),
            "next_state": np.where(ends, 0, column("next_state", next_state)),
        }.items()
    )
    unused: Any = None
    rewards, first = rewards.astype(np.float32), column("first", first)
    return Transition(here, chosen, unused, rewards, there, first, ends, unused, allowed, next_allowed)  # type: ignore[arg-type]


def _size(name: str, given: int | None, seen: np.ndarray) -> int:
    least = int(seen.max()) + 1
    return least if given is None else check_count(name, given, least)


@placement.jit
def _count(tallies: Tallies, log: Transition) -> Tallies:
    return jax.lax.scan(Tallies.add, tallies, log)[0]
