"""What the agents with replay share: storing steps, drawing batches when due, and moving target networks."""

from functools import partial
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import optax
from flax import struct
from jaxtyping import Array, Float, Int, Key

from rljax.agents import experience
from rljax.agents.experience import Batch, Experience
from rljax.agents.normaliser import Normaliser
from rljax.agents.settings import DeepSettings
from rljax.clock import Clock, Time
from rljax.config import (
    Real,
    check_count,
    check_positive,
    check_switch,
    count,
    fraction,
    or_none,
    real,
    static,
)
from rljax.keys import key_at, twin
from rljax.networks.network import Params
from rljax.replay import Frames, Ring, SumTree
from rljax.replay.ring import MAX_CAPACITY
from rljax.schedules import Rate, rate, value_at
from rljax.types import Count, Mean, Memory, Metrics, Spec, Transition

_LEAST_ERROR = 1e-6  # So that every transition keeps some chance of being drawn.


class ReplayState(struct.PyTreeNode):
    params: Params
    target_params: Params
    """Follows those entries of `params` that it has."""
    opt_state: optax.OptState
    replay: Ring
    priorities: SumTree | None
    normaliser: Normaliser
    network: Any = struct.field(pytree_node=False)
    frames: Frames | None = None
    """Where observations are stacks of frames, replay holds only their numbers on this tape."""


class Update(NamedTuple):
    """What an agent made of one batch."""

    params: Params
    opt_state: optax.OptState
    errors: Float[Array, " B"]
    """The TD errors, which become priorities."""
    metrics: tuple[Float[Array, ""], ...]
    """In the order of the agent's `_metric_names`."""


class OffPolicy(DeepSettings, kw_only=True):
    """Learns from replay, with a target network. A subclass adds `init`, `act` and `_update`."""

    _metric_names: ClassVar[tuple[str, ...]] = ("loss",)

    num_envs: int = 10
    buffer_size: int = count(100_000, high=MAX_CAPACITY)
    """Transitions that replay holds."""
    batch_size: int = count(128)
    """Transitions in one update."""
    learning_starts: int = count(1000, low=0)
    """Environment steps before the first update."""
    train_every: int = count(10)
    """Environment steps between updates."""
    target_every: int | None = static(250, or_none(check_count))
    """Environment steps between moves of the target network; None moves it whenever the policy changes."""
    tau: Real = real(1.0, partial(check_positive, high=1))
    """Share of the way that the target network moves: 1 copies, less is Polyak averaging."""
    n_step: int = count(1, high=100)
    """Rewards in a target before it bootstraps."""
    prioritised: bool = static(False, check_switch)
    """Whether transitions are drawn by the size of their last TD error, and not uniformly."""
    priority_exponent: Real = fraction(0.6)
    """If prioritised, α: a transition's chance goes as its error to this power."""
    importance_exponent: Rate = rate(0.5, high=1)
    """If prioritised, β: from 0 to 1, how far a batch's weights go to undo the bias of those chances."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.buffer_size < (block := self.num_envs * self.unroll):
            raise ValueError(
                f"buffer_size must hold num_envs * unroll = {block} steps, but is {self.buffer_size}."
            )

    @property
    def policy_period(self) -> int:
        """Environment steps between changes of the policy."""
        return self.train_every

    def _start(
        self, spec: Spec, network: Any, params: Params, target: Params, opt_state: optax.OptState
    ) -> ReplayState:
        example, frames, streams = Experience.example(spec, self.n_step), None, self.num_envs * spec.players
        if spec.frame_stack > 1:
            frames = Frames.empty(example.obs, self.buffer_size, self.unroll, streams)
            example = example._replace(obs=frames.latest[0], next_obs=frames.latest[0])
        replay, normaliser = Ring.empty(example, self.buffer_size), Normaliser.of(self, spec)
        priorities = SumTree.empty(self.buffer_size) if self.prioritised else None
        return ReplayState(params, target, opt_state, replay, priorities, normaliser, network, frames)

    def for_acting(self, state: ReplayState) -> ReplayState:
        return state.replace(target_params=None, opt_state=None, replay=None, priorities=None, frames=None)

    def learn(
        self,
        state: ReplayState,
        key: Key[Array, ""],
        block: Transition,
        clock: Time,
        *,
        memory: Memory = None,
    ) -> tuple[ReplayState, Metrics]:
        """Store the block, then update once for each multiple of `train_every` that it reached."""
        clock, steps = Clock.at(clock), block.reward.size // state.normaliser.spec.players
        state = self._store(state, block)
        stored = {"replay": state.replay, "frames": state.frames}

        def take_turn(k: Int[Array, ""], carry: tuple[ReplayState, Any]) -> tuple[ReplayState, Any]:
            state, totals = carry
            due = clock.after((k + 1) * self.train_every - clock.phase(self.train_every))
            slots, batch = self._draw(state.replace(**stored), key_at(key, due), due)
            params, opt_state, errors, metrics = self._update(state, twin(key_at(key, due)), batch, due)
            if state.priorities is not None:
                priorities = (abs(errors) + _LEAST_ERROR) ** self.priority_exponent
                state = state.replace(priorities=state.priorities.set(slots, priorities))
            target = self._follow(params, state.target_params, due)
            state = state.replace(params=params, target_params=target, opt_state=opt_state)
            return state, totals + jnp.stack(metrics, dtype=jnp.float32)

        last = clock.firings(self.train_every, steps)
        warming_up = clock.firings(
            self.train_every, jnp.clip(clock.until(self.learning_starts) - 1, 0, steps)
        )
        # Replay stays outside the loop's carry, where vmap might have to select between two copies of it.
        carry = state.replace(**dict.fromkeys(stored)), jnp.zeros(len(self._metric_names), jnp.float32)
        state, totals = jax.lax.fori_loop(warming_up, last, take_turn, carry)
        metrics: Metrics = {
            name: Mean(totals[i], last - warming_up) for i, name in enumerate(self._metric_names)
        }
        return state.replace(**stored), metrics | {"updates": Count(last - warming_up)}

    def _update(self, state: ReplayState, key: Key[Array, ""], batch: Batch, clock: Clock) -> Update:
        """Learn from one batch, whose observations and rewards are normalised already."""
        raise NotImplementedError

    def _store(self, state: ReplayState, block: Transition) -> ReplayState:
        steps = Experience.of(block, state.normaliser.spec, self.n_step)
        if state.frames is not None:
            frames, obs, next_obs = state.frames.add(steps.obs, steps.next_obs, block.first)
            state, steps = state.replace(frames=frames), steps._replace(obs=obs, next_obs=next_obs)
        slots, priorities = state.replay.next_slots(block.reward.size), state.priorities
        return state.replace(
            replay=state.replay.add(jax.tree.map(lambda x: jax.lax.collapse(x, 0, 2), steps)),
            priorities=priorities and priorities.set(slots, priorities.highest),
            normaliser=state.normaliser.add_obs(block).add_rewards(block, self.gamma),
        )

    def _draw(self, state: ReplayState, key: Key[Array, ""], clock: Clock) -> tuple[Int[Array, " B"], Batch]:
        """Replay holds steps as they came. They are normalised only now, so that none is on an old scale."""
        weight: Any = 1.0
        if state.priorities is None:
            slots = state.replay.draw(key, self.batch_size)
        else:
            beta = value_at(self.importance_exponent, clock)
            slots, weight = state.priorities.draw(key, self.batch_size, beta)
        if state.frames is not None:
            slots = experience.with_frames_kept(state.replay, state.frames, slots)
        batch = experience.read(state.replay, slots, gamma=self.gamma, n_step=self.n_step)
        if state.frames is not None:
            batch = batch._replace(
                obs=state.frames.read(batch.obs), next_obs=state.frames.read(batch.next_obs)
            )
        return slots, batch._replace(
            obs=state.normaliser.obs(batch.obs),
            next_obs=state.normaliser.obs(batch.next_obs),
            reward=batch.reward / state.normaliser.reward_scale,
            weight=weight,
        )

    def _follow(self, params: Params, target: Params, clock: Clock) -> Params:
        def move(times: Any) -> Params:
            share = jnp.asarray(1 - (1 - self.tau) ** times, jnp.float32)
            return optax.incremental_update({name: params[name] for name in target}, target, share)

        period = self.target_every or self.policy_period
        if period == self.train_every:
            return move(1)
        # θ stands still until the next update, so every move of θ⁻ due before then can be made now.
        moves = (clock.phase(period) == 0) + clock.firings(period, self.train_every - 1)
        return jax.lax.cond(moves > 0, lambda: move(moves), lambda: target)
