"""Learning one transition at a time, and acting on stated chances. Tabular and linear agents do both."""

import itertools
import math
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, Key

from rljax import ops, spaces
from rljax.agents.tabular.table import Index, state_index
from rljax.clock import Clock, Time
from rljax.config import Real, Settings, check_positive, count, fraction, in_float32, real
from rljax.dp.given import GivenPolicy, chances, check_policy
from rljax.faults import Faults
from rljax.kernels import stored
from rljax.keys import key_at
from rljax.ops.arrays import masked
from rljax.schedules import Rate, rate, value_at
from rljax.spaces import Discrete
from rljax.types import Decision, Mask, Memory, Metrics, Obs, Spec, Transition

T = TypeVar("T")

_FEW_ACTIONS = 8


class Moment(NamedTuple):
    """One transition of a block, with its observations as the agent describes them."""

    step: Transition
    state: Any
    next_state: Any
    stream: Index
    key: Key[Array, ""]
    clock: Clock


def draw(key: Key[Array, ""], probs: Float[Array, "*batch A"]) -> Int[Array, "*batch"]:
    """Sample with one random number a row, where `ops.sample` takes one an action. A row of NaN gives -1."""
    # Fused with its neighbours, the hash would not vectorise.
    uniform = jax.lax.optimization_barrier(jax.random.uniform(key, probs.shape[:-1], probs.dtype))
    if probs.shape[-1] <= _FEW_ACTIONS:  # Written out, the running sums need no kernel of their own.
        *running, whole = itertools.accumulate(jnp.unstack(stored(probs), axis=-1))
        action: Any = sum((total <= uniform * whole).astype(jnp.int32) for total in [*running, whole])
    else:
        whole = (cumulative := jnp.cumsum(probs, -1))[..., -1]
        action = (cumulative <= (uniform * whole)[..., None]).sum(-1, dtype=jnp.int32)
    return stored(jnp.where(whole > 0, action, -1))


class Stepwise(Settings, kw_only=True):
    """Learns from the transitions of a block one at a time, in order, as the textbook's algorithms do."""

    gamma: Real = fraction(0.99)
    """Discount per step."""
    num_envs: int = count(1)
    """Environments that step side by side and share what is learnt."""
    unroll: int = count(1)
    """Steps that each environment takes before they are learnt from."""

    def describe(self, state: Any, step: Transition) -> tuple[Any, Any]:
        """Turn a step's two observations into rows or features. After termination the second is a dummy."""
        raise NotImplementedError

    def update(self, state: Any, now: Moment) -> Any:
        """Return the next state, and its faults if it can have any."""
        raise NotImplementedError

    def probabilities(
        self, state: Any, obs: Obs, clock: Time = 0, *, explore: bool = False, allowed: Mask = None
    ) -> Float[Array, "*batch actions"]:
        """Return the chance of each action, as `act` draws them."""
        raise NotImplementedError

    def act(
        self,
        state: Any,
        key: Key[Array, ""],
        obs: Obs,
        clock: Time,
        *,
        explore: bool = True,
        allowed: Mask = None,
        memory: Memory = None,
    ) -> Decision:
        probs = self.probabilities(state, obs, clock, explore=explore, allowed=allowed)
        action = draw(key, probs)
        return Decision(action, jnp.log(ops.pick(probs, action)))

    def learn(
        self,
        state: Any,
        key: Key[Array, ""],
        block: Transition,
        clock: Time,
        *,
        memory: Memory = None,
    ) -> tuple[Any, Metrics]:
        if state.spec.players > 1:
            raise ValueError(f"{type(self).__name__} cannot lead a team of players. Use PPO, PQN or DQN.")
        if jnp.ndim(block.reward) != 2 or jnp.shape(block.reward)[1] != self.num_envs:
            raise ValueError(
                f"block must have the axes [unroll, {self.num_envs}], not {jnp.shape(block.reward)}."
            )
        # With JAX's 64-bit mode on, a vmapped setting would otherwise widen the estimates.
        clock, agent = Clock.at(clock), in_float32(self)

        def learn_one(state: Any, numbered: tuple[Index, Transition]) -> tuple[Any, Faults]:
            number, step = numbered
            here, there = agent.describe(state, step)
            time, stream = clock.after(number), number % self.num_envs
            result = agent.update(state, Moment(step, here, there, stream, key_at(key, time), time))
            return result if isinstance(result, tuple) else (result, Faults())

        steps = jax.tree.map(lambda x: jax.lax.collapse(jnp.asarray(x), 0, 2), block)
        steps = steps._replace(reward=steps.reward.astype(jnp.float32))
        state, faults = _in_order(learn_one, state, steps)
        return state, {"faults": faults}


def _in_order(learn_one: Callable[..., tuple[T, Faults]], state: T, steps: Transition) -> tuple[T, Faults]:
    if len(steps.reward) == 1:  # The stream is then known, so picking its notes costs nothing.
        return learn_one(state, (0, jax.tree.map(lambda x: x[0], steps)))
    state, faults = jax.lax.scan(learn_one, state, (jnp.arange(len(steps.reward), dtype=jnp.int32), steps))
    return state, jax.tree.map(jnp.any, faults)


class Exploring(Stepwise, kw_only=True):
    """Acts on its action values."""

    epsilon: Rate = rate(0.1, high=1)
    """Chance of a uniformly random action while exploring; 0 is greedy."""
    temperature: Rate | None = rate(None)
    """If given, explore by a softmax of the action values at this temperature, and not by epsilon."""

    def __post_init__(self) -> None:
        super().__post_init__()
        for bound in jax.tree.leaves(self.temperature):
            check_positive("temperature", bound)

    def action_values(self, state: Any, obs: Obs) -> Float[Array, "*batch actions"]:
        raise NotImplementedError

    def values(self, state: Any, obs: Obs, allowed: Mask = None) -> Float[Array, "*batch"]:
        return masked(self.action_values(state, obs), allowed).max(-1)

    def probabilities(
        self, state: Any, obs: Obs, clock: Time = 0, *, explore: bool = False, allowed: Mask = None
    ) -> Float[Array, "*batch actions"]:
        q = self.action_values(state, obs)
        return self.exploring(q, clock, allowed) if explore else ops.greedy(q, allowed)

    def exploring(self, q: Float[Array, "*batch A"], clock: Time, allowed: Mask) -> Float[Array, "*batch A"]:
        if self.temperature is None:
            return ops.epsilon_greedy(q, value_at(self.epsilon, clock), allowed)
        return ops.softmax(q, value_at(self.temperature, clock), allowed)


class Following(Stepwise, kw_only=True):
    """Estimates the values of `policy`. While it explores, it follows `behaviour` if there is one."""

    policy: GivenPolicy | None = real(None, check_policy)
    """Actions [S], probabilities [S, A], a planner's solution, or a function from one observation to an
    action or its probabilities. By default uniformly random."""
    behaviour: GivenPolicy | None = real(None, check_policy)
    """Another policy to follow instead, in the same forms. Importance sampling corrects for it."""

    def probabilities(
        self, state: Any, obs: Obs, clock: Time = 0, *, explore: bool = False, allowed: Mask = None
    ) -> Float[Array, "*batch actions"]:
        if explore and self.behaviour is not None:
            return _chances("behaviour", self.behaviour, state.spec, obs, allowed)
        return _chances("policy", self.policy, state.spec, obs, allowed)

    def importance_ratio(self, state: Any, step: Transition) -> tuple[Float[Array, ""], Faults]:
        """Return π(a|s) / b(a|s), and whether the behaviour leaves out one of the policy's actions."""
        if self.behaviour is None:
            return jnp.float32(1), Faults()
        target, behaviour = (
            self.probabilities(state, step.obs, explore=explore, allowed=step.allowed)
            for explore in (False, True)
        )
        ratio = ops.pick(target, step.action) / ops.pick(behaviour, step.action)
        return ratio, Faults(uncovered_action=((target > 0) & (behaviour == 0)).any())


def _chances(
    name: str, policy: GivenPolicy | None, spec: Spec, obs: Obs, allowed: Mask
) -> Float[Array, "*batch A"]:
    space, actions = spec.observation_space, spec.action_space.n  # type: ignore[union-attr]
    parts = jax.tree.leaves(space)
    discrete = all(isinstance(part, Discrete) for part in parts)
    state = state_index(spec, obs) if discrete else None
    batch, flat = flat_batch(space, obs)
    if policy is not None and not callable(policy):
        if state is None:
            raise ValueError(f"A table needs discrete observations, but got {space}. Make {name} a function.")
        if len(policy) != (states := math.prod(part.n for part in parts)):
            raise ValueError(f"{name} covers {len(policy):,} states, but the environment has {states:,}.")
        flat = state.ravel()
    if allowed is not None and jnp.ndim(allowed) > 1:
        allowed = jax.lax.collapse(jnp.asarray(allowed), 0, -1)
    return chances(name, policy, flat, actions, allowed, jnp.float32).reshape(*batch, actions)


def flat_batch(space: spaces.Spaces, obs: Obs) -> tuple[tuple[int, ...], Obs]:
    """Return the leading axes of a batch of observations, and the batch with those made into one."""
    obs = tuple(obs) if isinstance(space, tuple) else obs
    batch = spaces.batch_shape(space, obs)

    def flatten(part: spaces.Space, given: Any) -> Array:
        return jnp.broadcast_to(jnp.asarray(given), (*batch, *part.shape)).reshape(-1, *part.shape)

    return batch, jax.tree.map(flatten, space, obs)
