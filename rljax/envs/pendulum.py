"""The inverted pendulum, seen as its state or as pairs of small images."""

import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int, Key

from rljax.config import Real, check_count, count, or_none, real, static
from rljax.envs.task import Task
from rljax.spaces import Box, Discrete

_STEP_SECONDS = 0.1


class InvertedPendulum(Task, kw_only=True):
    """Keep a pole on a cart upright; its fall pays -1 and ends (Lagoudakis & Parr 2003, section 9.2).

    It observes the angle θ and its rate ω. Actions 0, 1 and 2 push with -`force`, 0 and `force` for 0.1 s,
    which is one Runge-Kutta step. The pole has fallen when |θ| > π/2.
    """

    force: Real = real(50.0)
    noise: Real = real(10.0)
    """A uniform force of up to this size is added to each push."""
    spread: Real = real(0.2)
    """θ and ω start uniformly within this distance of 0."""
    time_limit: int | None = static(3000, or_none(check_count))

    action_space = Discrete(3)

    @property
    def observation_space(self) -> Box:
        return Box(shape=(2,))

    def start(self, key: Key[Array, ""]) -> Float[Array, " _"]:
        return self.spread * jax.random.uniform(key, (2,), jnp.float32, minval=-1)

    def advance(
        self, key: Key[Array, ""], state: Float[Array, " _"], action: Int[Array, ""]
    ) -> tuple[Float[Array, " _"], Float[Array, ""], Bool[Array, ""]]:
        push = self.force * (action - 1) + self.noise * jax.random.uniform(key, (), jnp.float32, minval=-1)

        def rate(state: Array) -> Array:
            angle, speed = state
            sin, cos = jnp.sin(angle), jnp.cos(angle)
            torque = 9.8 * sin - 0.1 * speed**2 * sin * cos - 0.1 * push * cos
            return jnp.stack([speed, torque / (2 / 3 - 0.1 * cos**2)])

        first = rate(state)
        second = rate(state + _STEP_SECONDS / 2 * first)
        third = rate(state + _STEP_SECONDS / 2 * second)
        fourth = rate(state + _STEP_SECONDS * third)
        state = state + _STEP_SECONDS / 6 * (first + 2 * second + 2 * third + fourth)
        fallen = abs(state[0]) > math.pi / 2
        return state, jnp.where(fallen, -1.0, 0.0), fallen


class PixelPendulum(InvertedPendulum, kw_only=True):
    """The inverted pendulum, observed as grey images [height, 2 height, 2]: the last frame and this one.

    One frame would not show which way the pole is moving. An episode starts as if ω had been constant for a
    step, so the first pair shows it too.
    """

    height: int = count(6, low=2)

    @property
    def observation_space(self) -> Box:
        return Box(0, 1, (self.height, 2 * self.height, 2))

    def start(self, key: Key[Array, ""]) -> Float[Array, " _"]:
        angle, speed = super().start(key)
        return jnp.stack([angle, speed, angle - _STEP_SECONDS * speed])

    def advance(
        self, key: Key[Array, ""], state: Float[Array, " _"], action: Int[Array, ""]
    ) -> tuple[Float[Array, " _"], Float[Array, ""], Bool[Array, ""]]:
        moved, reward, fallen = super().advance(key, state[:2], action)
        return jnp.append(moved, state[0]), reward, fallen

    def observe(self, state: Any) -> Float[Array, "height width 2"]:
        return jnp.stack([self.draw(state[2]), self.draw(state[0])], -1)

    def draw(self, angle: Real) -> Float[Array, "height width"]:
        """Draw the pole from the middle of the bottom edge. Brightness fades to 0 a pixel away from it."""
        row, column = np.indices((self.height, 2 * self.height), np.float32) + 0.5
        right, up = column - self.height, self.height - row
        sin, cos = jnp.sin(angle), jnp.cos(angle)
        along = jnp.clip(right * sin + up * cos, 0, self.height - 1)
        return jnp.maximum(1 - jnp.hypot(right - along * sin, up - along * cos), 0)
