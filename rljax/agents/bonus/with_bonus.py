"""Any agent, learning from the task's reward plus an exploration bonus."""

import dataclasses
from typing import Any, NamedTuple, Protocol

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Key

from rljax.agents import protocol
from rljax.agents.protocol import Agent, State
from rljax.clock import Clock, Time
from rljax.config import Settings, real
from rljax.keys import drawing
from rljax.schedules import Rate, rate, value_at
from rljax.types import Decision, Memory, Metrics, Obs, Spec, Transition

_BONUS_STREAM = np.uint32(2**32 - 2)  # Folding in i equals the i-th split, which the agent may use.
_READERS = ("action_values", "values", "probabilities", "distribution", "quantiles", "model")
_TRAITS = ("runs_per_group", "learning_starts")


class Bonus(Protocol):
    """A frozen pytree of hyperparameters, like an agent."""

    def init(self, key: Key[Array, ""], spec: Spec) -> State: ...

    def reward(
        self, state: State, key: Key[Array, ""], block: Transition, clock: Clock
    ) -> tuple[State, Float[Array, "T N"], Metrics]:
        """Rate the novelty of each step, a usual one at about 1 or less, and learn from the block."""
        ...


class BonusState(NamedTuple):
    agent: State
    bonus: State


def _check_agent(_: str, agent: Any) -> Agent:
    protocol.block_size(agent)
    return agent


def _check_bonus(name: str, bonus: Any) -> Bonus:
    is_bonus = hasattr(bonus, "init") and callable(getattr(bonus, "reward", None))
    if not is_bonus or isinstance(bonus, type) or jax.tree_util.all_leaves([bonus]):
        raise TypeError(
            f"{name} must be a pytree with init and reward, such as rljax.agents.VIME(), not {bonus!r}."
        )
    return bonus


class WithBonus(Settings):
    """`agent`, which learns from r + weight * bonus. Reported returns stay the task's own.

    The bonus is added once, as a block is collected. The agent draws the random numbers that it would alone.
    """

    agent: Agent = real(dataclasses.MISSING, _check_agent)
    bonus: Bonus = real(dataclasses.MISSING, _check_bonus)
    weight: Rate = rate(1e-4)
    """What a step of usual novelty is worth, in the task's reward."""

    @property
    def num_envs(self) -> int:
        return self.agent.num_envs

    @property
    def unroll(self) -> int:
        return self.agent.unroll

    def init(self, key: Key[Array, ""], spec: Spec) -> BonusState:
        bonus = drawing(lambda key: self.bonus.init(key, spec), jax.random.fold_in(key, _BONUS_STREAM))
        return BonusState(self.agent.init(key, spec), bonus)

    def initial_memory(self, n: int) -> Memory:
        return protocol.initial_memory(self.agent, n)

    def for_acting(self, state: BonusState) -> BonusState:
        return BonusState(protocol.for_acting(self.agent, state.agent), None)

    def act(self, state: BonusState, key: Key[Array, ""], obs: Obs, clock: Time, **context: Any) -> Decision:
        return self.agent.act(state.agent, key, obs, Clock.at(clock), **context)

    def learn(
        self, state: BonusState, key: Key[Array, ""], block: Transition, clock: Time, *, memory: Memory = None
    ) -> tuple[BonusState, Metrics]:
        clock, own_key = Clock.at(clock), jax.random.fold_in(key, _BONUS_STREAM)
        bonus_state, novelty, own = drawing(
            lambda key: self.bonus.reward(state.bonus, key, block, clock), own_key
        )
        if jnp.shape(novelty) != block.reward.shape:
            raise ValueError(
                f"A bonus must have the rewards' shape {block.reward.shape}, but has {jnp.shape(novelty)}."
            )
        # The successor of a terminal step means nothing. With no weight, not even NaN may get through.
        weight = value_at(self.weight, clock)
        bonus = jnp.where(block.terminated | (weight == 0), 0, weight * novelty).astype(jnp.float32)
        agent_state, metrics = self.agent.learn(
            state.agent, key, block._replace(reward=block.reward + bonus), clock, memory=memory
        )
        own = {"bonus": bonus.mean(), **{f"bonus_{name}": value for name, value in own.items()}}
        while metrics.keys() & own.keys():  # The agent has a bonus of its own.
            own = {f"outer_{name}": value for name, value in own.items()}
        return BonusState(agent_state, bonus_state), metrics | own

    def __getattr__(self, name: str) -> Any:
        """Offer what the agent offers, such as `values(state, obs)`."""
        if name not in (*_READERS, *_TRAITS):
            raise AttributeError(
                f"WithBonus has no attribute {name!r}. The agent's settings are under .agent."
            )
        found = getattr(self.agent, name)
        return found if name in _TRAITS else lambda state, *args, **named: found(state.agent, *args, **named)
