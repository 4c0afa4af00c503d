"""Tasks that pay so rarely that random actions hardly ever earn anything."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Key

from rljax.config import Real, Settings, check_count, check_positive, check_switch, or_none, real, static
from rljax.dp import MDP
from rljax.envs import gymnax_adapter
from rljax.envs.finite import FiniteTask, from_mdp
from rljax.envs.protocol import Env, Outcome, Situation
from rljax.envs.task import Task
from rljax.spaces import Box, Discrete, Space
from rljax.types import Action, Spec


class PaidAtGoal(Settings):
    """`env`, paying 1 on the step that terminates and nothing else."""

    env: Env

    @property
    def spec(self) -> Spec:
        return self.env.spec

    def reset(self, key: Key[Array, ""]) -> Situation:
        return self.env.reset(key)

    def step(self, key: Key[Array, ""], state: Any, action: Action) -> tuple[Situation, Outcome]:
        situation, outcome = self.env.step(key, state, action)
        return situation, outcome._replace(reward=outcome.terminated.astype(jnp.float32))


def sparse_mountain_car(continuous: bool = False, time_limit: int = 200, **params: Any) -> PaidAtGoal:
    """gymnax's mountain car, with its parameters. A return is 1 if the car reached the goal, and else 0."""
    name = "MountainCarContinuous-v0" if check_switch("continuous", continuous) else "MountainCar-v0"
    return PaidAtGoal(gymnax_adapter.from_id(name, {"max_steps_in_episode": time_limit, **params}))


class SparseSwingUp(Task, kw_only=True):
    """A cart whose pole starts hanging down. A step pays 1 if the pole is near upright.

    It observes the cart's position and velocity, and the pole's cosine, sine and angular velocity. The action
    pushes left, not at all or right, or by any amount from -1 to 1. The cart stops at the track's ends.
    """

    time_limit: int | None = static(200, or_none(check_count))
    continuous: bool = static(False, check_switch)
    upright: Real = real(0.8, lambda name, value: check_positive(name, value, high=1))
    """The cosine above which the pole counts as upright."""
    force: Real = real(3.0, check_positive)
    gravity: Real = real(9.8)
    cart_mass: Real = real(1.0, check_positive)
    pole_mass: Real = real(0.1, check_positive)
    length: Real = real(0.5, check_positive)
    """From the hinge to the middle of the pole."""
    track: Real = real(3.0, check_positive)
    """How far the cart can go either way."""
    dt: Real = real(0.05, check_positive)

    observation_space = Box([-np.inf, -np.inf, -1, -1, -np.inf], [np.inf, np.inf, 1, 1, np.inf])

    @property
    def action_space(self) -> Space:
        return Box(-1, 1, (1,)) if self.continuous else Discrete(3)

    def start(self, key: Key[Array, ""]) -> Float[Array, " 4"]:
        return jnp.array([0, 0, np.pi, 0], jnp.float32) + jax.random.uniform(
            key, (4,), jnp.float32, -0.05, 0.05
        )

    def advance(
        self, key: Key[Array, ""], state: Float[Array, " 4"], action: Action
    ) -> tuple[Float[Array, " 4"], Bool[Array, ""], bool]:
        """The equations of Barto, Sutton & Anderson (1983), by semi-implicit Euler steps."""
        x, speed, angle, spin = state
        sin, cos, mass = jnp.sin(angle), jnp.cos(angle), self.cart_mass + self.pole_mass
        force, share = self.force * (action[0] if self.continuous else action - 1), self.pole_mass / mass
        pull = force / mass + share * self.length * spin**2 * sin
        turn = (self.gravity * sin - cos * pull) / (self.length * (4 / 3 - share * cos**2))
        free_speed = speed + self.dt * (pull - share * self.length * turn * cos)
        next_x = jnp.clip(x + self.dt * free_speed, -self.track, self.track)
        speed = jnp.where(abs(next_x) < self.track, free_speed, (next_x - x) / self.dt)
        # A cart that is stopped jolts its pole, as any other change in its speed does.
        spin = spin + self.dt * turn - 0.75 * cos * (speed - free_speed) / self.length
        angle = angle + self.dt * spin
        return jnp.stack([next_x, speed, angle, spin]), jnp.cos(angle) > self.upright, False

    def observe(self, state: Float[Array, " 4"]) -> Float[Array, " 5"]:
        x, speed, angle, spin = state
        return jnp.stack([x, speed, jnp.cos(angle), jnp.sin(angle), spin])


def long_chain(length: int = 30, time_limit: int | None = None) -> FiniteTask:
    """A row of states, after Osband et al. (2016). Reaching the far end pays 1 and ends the episode.

    One action steps on and the other back, and which is which varies from state to state. Stepping back at
    the start pays 0.001. By default an episode has ten steps to spare.
    """
    length = check_count("length", length, low=2, high=10**7)
    state = np.arange(length)[:, None]
    onwards = np.arange(2) == np.bitwise_count(state) % 2  # Thue and Morse's sequence has no period.
    successor = np.clip(state + np.where(onwards, 1, -1), 0, length - 1)
    arrives = onwards & (successor == length - 1)
    reward = arrives + 0.001 * (~onwards & (state == 0))
    mdp = MDP.from_sparse(
        successor[..., None],
        np.ones((length, 2, 1)),
        reward,
        1.0,
        terminated=arrives[..., None],
        start=state[:, 0] == 0,
    )
    return from_mdp(mdp, length + 9 if time_limit is None else time_limit)
