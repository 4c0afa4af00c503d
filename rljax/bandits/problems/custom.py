"""A problem made of the user's own functions."""

from collections.abc import Callable
from typing import Any, cast

import jax
import jax.numpy as jnp
from jaxtyping import Array

from rljax.bandits import inputs
from rljax.bandits.dice import Dice
from rljax.bandits.policy import MAX_ARMS
from rljax.bandits.problem import PER_ARM, Arm, PerRun, Problem, Round, by_run, sizes_of
from rljax.config import as_pytree, check_function, count, real, static
from rljax.keys import drawing


def _check_means(name: str, value: Any) -> Any:
    if not callable(value):
        return inputs.check_table(name, value, PER_ARM)
    return as_pytree(value)


class Custom(Problem):
    """Arms paid by your own JAX function."""

    reward: Callable[..., Any] = static(check=check_function)
    """`reward(key, arm)`, or `reward(key, arm, context)` where there is a context."""
    means: Any = real(None, _check_means)
    """[arms], [runs, arms] or `means(context) -> [arms]`. Without it, regret and optimal pulls are NaN."""
    arms: int | None = count(None, high=MAX_ARMS)
    """Needed only without `means`."""
    context: Callable[..., Any] | None = static(None, check_function)
    """`context(key, step)`, with steps from 0. For rewards that change with time, return the step."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.means is None and self.arms is None:
            raise ValueError("Custom needs means, or at least the number of arms: pass means= or arms=.")
        if callable(self.means) and self.context is None:
            raise ValueError(
                "means can be a function only of a context. Pass context=, or an array of means."
            )
        if self.arms not in (None, self.sizes()[1]):
            raise ValueError(f"arms is {self.arms}, but means has {self.sizes()[1]}.")

    def sizes(self) -> tuple[int | None, int]:
        if self.means is None:
            return None, cast(int, self.arms)
        if not callable(self.means):
            return sizes_of(self.means)
        means = jax.eval_shape(lambda: self._means_in(self._context(jax.random.key(0), jnp.int32(0))))
        if means.ndim != 1:
            raise ValueError(f"means must return shape [arms], but gave {means.shape}.")
        return sizes_of(means)

    def _context(self, key: Array, step: Array) -> Array:
        return jnp.asarray(drawing(lambda key: cast(Any, self.context)(key, step), key))

    def _means_in(self, context: Array) -> Array:
        return jnp.asarray(self.means(context), jnp.float32)

    def start(self, dice: Dice) -> Round | None:
        if self.means is None:
            return Round.of(jnp.full((self.sizes()[1], 1), jnp.nan, jnp.float32))
        return None if callable(self.means) else Round.of(by_run(self.means, 1, dice))

    def offer(self, kept: Any, dice: Dice) -> tuple[Any, Round]:
        if self.context is None:
            return kept, kept
        context = jax.vmap(self._context, (0, None), -1)(dice.keys(), jnp.int32(dice.step))
        offer = Round.of(jax.vmap(self._means_in, -1, -1)(context)) if kept is None else kept
        return kept, offer._replace(context=context)

    def pay(self, offer: Round, arm: Arm, mean: PerRun, dice: Dice) -> PerRun:
        def one(key: Array, *given: Array) -> Array:
            reward = jnp.asarray(drawing(lambda key: self.reward(key, *given), key), jnp.float32)
            if reward.shape:
                raise ValueError(f"reward must return one number, but gave shape {reward.shape}.")
            return reward

        return jax.vmap(one, -1)(dice.keys(), arm, *([] if offer.context is None else [offer.context]))
