"""The short way to write an environment: give its dynamics, and inherit time limits and resets."""

from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Bool, Float, Key

from rljax import spaces
from rljax.config import Settings, count
from rljax.envs.protocol import Outcome, Situation, strongly_typed
from rljax.keys import twin
from rljax.spaces import Space, Spaces
from rljax.types import Action, Mask, Obs, Spec


class Task(Settings, kw_only=True):
    """An environment defined by two spaces, `start` and `advance`, and if need be `observe` and `allowed`.

    Annotated attributes of a subclass are its parameters. An `int`, `bool` or `str` is static; the rest
    are pytree leaves, so they can be vmapped.
    """

    time_limit: int | None = count(None)

    @property
    def players(self) -> int:
        """With several, `observe`, `allowed` and the action have a first axis for them."""
        return 1

    @property
    def observation_space(self) -> Spaces:
        raise NotImplementedError(f"{type(self).__name__} must define observation_space.")

    @property
    def action_space(self) -> Space:
        raise NotImplementedError(f"{type(self).__name__} must define action_space.")

    def start(self, key: Key[Array, ""]) -> Any:
        """Draw an episode's first state."""
        raise NotImplementedError(f"{type(self).__name__} must define start.")

    def advance(
        self, key: Key[Array, ""], state: Any, action: Action
    ) -> tuple[Any, Float[ArrayLike, ""], Bool[ArrayLike, ""]]:
        """Return the next state, the reward, and whether the episode terminated. Ignore the time limit."""
        raise NotImplementedError(f"{type(self).__name__} must define advance.")

    def observe(self, state: Any) -> Obs:
        return state

    def allowed(self, state: Any) -> Mask:
        return None

    @property
    def spec(self) -> Spec:
        masked = type(self).allowed is not Task.allowed
        return Spec(self.observation_space, self.action_space, self.time_limit, masked, self.players)

    def reset(self, key: Key[Array, ""]) -> Situation:
        return self._situation(self.start(key), jnp.zeros((), jnp.int32))

    def step(self, key: Key[Array, ""], state: Any, action: Action) -> tuple[Situation, Outcome]:
        inner, time = state
        inner, reward, terminated = self.advance(key, inner, spaces.clip(self.action_space, action))
        reached = self._situation(inner, time + 1)
        outcome = Outcome(
            reward=jnp.asarray(reward).astype(jnp.float32).reshape(()),
            next_obs=reached.obs,
            terminated=jnp.asarray(terminated).astype(bool).reshape(()),
            truncated=jnp.asarray(self.time_limit is not None and time + 1 >= self.time_limit),
            next_allowed=reached.allowed,
        )

        def is_float(leaf: Array) -> bool:
            return jnp.issubdtype(leaf.dtype, jnp.floating)

        def choose(fresh: Array, ongoing: Array) -> Array:
            if fresh.shape != ongoing.shape or is_float(fresh) != is_float(ongoing):
                raise TypeError(
                    f"{type(self).__name__}.start and advance must give states of one type, "
                    f"but gave {jax.typeof(fresh)} and {jax.typeof(ongoing)}."
                )
            return jnp.where(outcome.terminated | outcome.truncated, fresh, ongoing).astype(fresh.dtype)

        return jax.tree.map(choose, self.reset(twin(key)), reached), outcome

    def _situation(self, state: Any, time: Array) -> Situation:
        state = strongly_typed(state)
        obs, allowed = spaces.conform(self.observation_space, self.observe(state)), self.allowed(state)
        return Situation((state, time), obs, None if allowed is None else jnp.asarray(allowed).astype(bool))
