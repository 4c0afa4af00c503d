"""A user's own policy, fitted to `simulate`."""

from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Int

from rljax.bandits import axis
from rljax.bandits.dice import Dice
from rljax.bandits.inputs import FINITE, Bounds
from rljax.bandits.policy import Context, Policy, Pull, State
from rljax.keys import drawing

_METHODS = ("init", "select", "update")


class Foreign(Policy):
    """Runs anything that has `init`, `select` and `update` under `jax.vmap`."""

    get: jax.tree_util.Partial

    @property
    def reward_bounds(self) -> Bounds:  # type: ignore[override]
        return getattr(self.get(), "reward_bounds", FINITE)

    def init(self, arms: int) -> State:
        return super().init(arms).replace(model=jax.tree.map(jnp.asarray, self.get().init(arms)))

    def fitted(self, state: State, context: Any, batch: tuple[int, ...] = ()) -> tuple[State, Context]:
        inner = self.get()
        if isinstance(inner, Policy):
            state = state.replace(model=inner.fitted(state.model, context)[0])
        return state, context

    def choose(self, state: State, dice: Dice, context: Context) -> Int[Array, " runs"]:
        def one(model: Any, key: Array, context: Context) -> Array:
            arm = jnp.asarray(drawing(lambda key: self.get().select(model, key, *_given(context)), key))
            if arm.shape or arm.dtype.kind not in "iub":
                raise TypeError(f"select must return one integer, but gave {arm.dtype}{list(arm.shape)}.")
            return arm.astype(jnp.int32)

        return jax.vmap(one, -1)(state.model, dice.keys(), context)

    def learn(self, state: State, pull: Pull) -> State:
        def one(model: Any, pull: Pull) -> Any:
            return self.get().update(model, pull.arm, pull.reward, *_given(pull.context))

        counts = state.counts + axis.is_arm(pull.arm, state.counts)
        return state.replace(counts=counts, model=jax.vmap(one, -1, -1)(state.model, pull))


def _given(context: Context) -> tuple[Array, ...]:
    return () if context is None else (context,)


def _itself(policy: Any) -> Any:
    return policy


def as_policy(policy: Any) -> Policy:
    """Return `policy` in the form that works on many runs at once."""
    if isinstance(policy, type):
        raise TypeError(f"policy must be an instance: write {policy.__name__}(), with the parentheses.")
    if not all(callable(getattr(policy, method, None)) for method in _METHODS):
        raise TypeError(
            f"policy must have init, select and update, as UCB1() does, but got {type(policy).__name__}."
        )
    if all(getattr(type(policy), method, None) is getattr(Policy, method) for method in _METHODS[1:]):
        return policy
    if jax.tree_util.all_leaves([policy]):  # It is no pytree and may have changed, so it is traced afresh.
        return Foreign(jax.tree_util.Partial(lambda: policy))
    return Foreign(jax.tree_util.Partial(_itself, policy))
