"""Questions about where a model can go, whatever the chances and rewards."""

from collections.abc import Callable
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Int

from rljax.dp.dynamics import Dynamics, Values

T = TypeVar("T")
Flags = Bool[Array, " S"]
PairFlags = Bool[Array, "A S"]


def settle(update: Callable[[T], T], value: T) -> tuple[T, Int[Array, ""]]:
    """Repeat `update` until nothing changes. Also count the times."""

    def repeat(carry: tuple[T, Any, Any]) -> tuple[T, Any, Any]:
        new = update(carry[0])
        same = jax.tree.leaves(jax.tree.map(jnp.array_equal, new, carry[0]))
        return new, carry[1] + 1, jnp.stack(same).all()

    return jax.lax.while_loop(lambda carry: ~carry[2], repeat, (value, jnp.int32(0), False))[:2]


def spread(step: Callable[[Values], Values], targets: Flags, dtype: Any) -> Flags:
    """Find the states from which a chain can reach `targets`."""
    return settle(lambda found: found | (step(found.astype(dtype)) > 0), targets)[0]


def first_of(flags: Flags) -> Int[Array, ""]:
    return jnp.where(flags.any(), flags.argmax(), -1).astype(jnp.int32)


def quickest(model: Dynamics, usable: PairFlags, arrived: Flags) -> tuple[Int[Array, " S"], Flags]:
    """Choose `usable` actions that end the episode or arrive soon. Also tell from where that can be done.

    Any action that may come closer arrives in the end, but perhaps after exponentially many steps. So
    this goes on to maximise the steps saved within a horizon, until most episodes fit in it.
    """
    dtype, ending = model.rewards.dtype, model.end_chance

    def search(carry: tuple[Flags, Array]) -> tuple[Flags, Array]:
        found, action = carry
        closer = ending + model.transitions.expect(found.astype(dtype))
        chance, best = Dynamics.best(model, jnp.where(usable, closer, -1))
        return found | (chance > 0), jnp.where(found, action, best)

    (found, action), depth = settle(search, (arrived, usable.argmax(0).astype(jnp.int32)))

    def lengthen(carry: tuple[Any, Values, Array, Any]) -> tuple[Any, Values, Array, Any]:
        horizon, saved, _, _ = carry
        options = horizon.astype(dtype) * ending + model.transitions.expect(saved)
        more, best = Dynamics.best(model, jnp.where(usable, options, -1))
        more = jnp.where(arrived, horizon + 1, jnp.maximum(more, 0))
        return horizon + 1, more, best, (more - saved >= 0.5).all(where=found)

    start = jnp.int32(0), jnp.zeros(len(found), dtype), action, False
    _, saved, best, _ = jax.lax.while_loop(lambda c: ~c[3] & (c[0] < 4 * depth + 100), lengthen, start)
    return jnp.where((saved > 0) & ~arrived, best, action), found


def end_components(model: Dynamics, candidates: PairFlags) -> tuple[PairFlags, Int[Array, " S"]]:
    """Find the largest sets that `candidates` can stay in for ever, and cross from any state to any other.

    Returns the actions that stay inside, and a label that a set's states share with no other state. An
    action cannot stay inside if it leads to a state with another highest descendant or ancestor. Once no
    action does, those two are one state, which every member reaches and is reached from.
    """
    layout, states = model.transitions, jnp.arange(model.rewards.shape[1], dtype=jnp.int32)
    possible = layout.weights > 0

    def of_state(numbers: Array) -> Array:
        return layout.of_pair(jnp.broadcast_to(numbers, candidates.shape))

    def drop_dead_ends(inside: PairFlags) -> PairFlags:
        return inside & (layout.expect((~inside.any(0)).astype(model.rewards.dtype)) == 0)

    def split(carry: tuple[PairFlags, Array]) -> tuple[PairFlags, Array]:
        inside, _ = settle(drop_dead_ends, carry[0])
        edges = possible & layout.of_pair(inside)

        def pass_on(highest: tuple[Array, Array]) -> tuple[Array, Array]:
            below = layout.by_pair("max", jnp.where(edges, layout.of_successor(highest[0]), 0)).max(0)
            above = layout.by_successor("max", jnp.where(edges, of_state(highest[1]), 0))
            below, above = jnp.maximum(highest[0], below), jnp.maximum(highest[1], above)
            return below[below], above[above]  # A descendant's descendant is one too.

        (below, above), _ = settle(pass_on, (states, states))
        crosses = (layout.of_successor(below) != of_state(below)) | (
            layout.of_successor(above) != of_state(above)
        )
        return inside & ~layout.by_pair("max", edges & crosses), below

    return settle(split, (candidates & (model.end_chance == 0), states))[0]
