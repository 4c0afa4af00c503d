"""Deep Q-learning (Mnih et al. 2015)."""

from typing import Any, Literal, NamedTuple

import jax
import jax.numpy as jnp
import optax
from flax import linen as nn
from flax import struct
from jaxtyping import Array, Bool, Float, Int, Key

from rljax import ops, spaces
from rljax.agents import descent
from rljax.agents.descent import Optimizer, check_optimizer
from rljax.clock import Clock, Time
from rljax.config import Real, Settings, check_positive, choice, count, fraction, real, static
from rljax.keys import key_at
from rljax.networks import QNetwork, default_torso
from rljax.networks.heads import Params
from rljax.networks.torsos import check_torso
from rljax.ops.arrays import masked
from rljax.replay.ring import MAX_CAPACITY, Ring
from rljax.schedules import Linear, Rate, rate, value_at
from rljax.types import Count, Decision, Mask, Mean, Memory, Metrics, Obs, Spec, Transition

_LOSSES: dict[str, Any] = {"squared": ops.squared_loss, "huber": ops.huber_loss}


class Experience(NamedTuple):
    """The part of a transition that the update reads."""

    obs: Obs
    action: Int[Array, "*batch"]
    reward: Float[Array, "*batch"]
    next_obs: Obs
    terminated: Bool[Array, "*batch"]
    next_allowed: Mask

    @staticmethod
    def of(step: Transition, spec: Spec) -> "Experience":
        obs, next_obs = (spaces.compact(spec.observation_space, x) for x in (step.obs, step.next_obs))
        return Experience(obs, step.action, step.reward, next_obs, step.terminated, step.next_allowed)


class DQNState(struct.PyTreeNode):
    params: Params
    target_params: Params
    opt_state: optax.OptState
    replay: Ring
    network: QNetwork = struct.field(pytree_node=False)


class DQN(Settings, kw_only=True):
    """Deep Q-learning with replay and a target network, for discrete actions.

    Each update moves Q(s, a; θ) towards y = r + γ max Q(s', ·; θ⁻) on a batch drawn from replay.
    """

    learning_rate: Rate = rate(1e-3)
    """Step size of the optimiser."""
    gamma: Real = fraction(0.99)
    """Discount per step."""
    epsilon: Rate = rate(Linear(1.0, 0.05, 50_000), high=1)
    """Chance of a uniformly random action while exploring."""
    loss: Literal["squared", "huber"] = choice("squared", "huber")
    """Loss on the TD error."""
    buffer_size: int = count(100_000, high=MAX_CAPACITY)
    """Transitions that replay holds."""
    batch_size: int = count(128)
    """Transitions in one update."""
    learning_starts: int = count(1000, low=0)
    """Environment steps before the first update."""
    train_every: int = count(10)
    """Environment steps between updates."""
    target_every: int = count(250)
    """Environment steps between moves of the target network."""
    tau: Real = real(1.0, lambda name, value: check_positive(name, value, high=1))
    """Share of the way that the target network moves: 1 copies, less is Polyak averaging."""
    num_envs: int = count(10)
    """Environments that step side by side."""
    unroll: int = count(1)
    """Steps that each environment takes between rounds of updates."""
    network: nn.Module | None = static(None, check_torso)
    """Torso under the Q head; by default it follows from the observation space."""
    optimizer: Optimizer = static(optax.adam, check_optimizer)
    """The optax optimiser."""
    max_grad_norm: Real | None = real(None, check_positive)
    """Largest global norm of a gradient, if any."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.buffer_size < (block := self.num_envs * self.unroll):
            raise ValueError(
                f"buffer_size must hold num_envs * unroll = {block} steps, but is {self.buffer_size}."
            )

    def init(self, key: Key[Array, ""], spec: Spec) -> DQNState:
        if not isinstance(spec.action_space, spaces.Discrete):
            raise ValueError(
                f"DQN needs discrete actions, but got {spec.action_space}. Use PPO or REINFORCE."
            )
        network = QNetwork(spec, self.network or default_torso(spec.observation_space, jax.nn.silu))
        params = network.initial_params(key)
        obs = spaces.compact(spec.observation_space, spaces.zeros(spec.observation_space))
        mask = jnp.ones(spec.action_space.n, bool) if spec.masked else None
        example = Experience(obs, jnp.int32(0), jnp.float32(0), obs, jnp.bool(False), mask)
        return DQNState(
            params, params, descent.init(self, params), Ring.empty(example, self.buffer_size), network
        )

    def for_acting(self, state: DQNState) -> DQNState:
        return state.replace(target_params=None, opt_state=None, replay=None)

    def action_values(self, state: DQNState, obs: Obs) -> Float[Array, "*batch actions"]:
        return state.network.run(state.params, obs)

    def values(self, state: DQNState, obs: Obs, allowed: Mask = None) -> Float[Array, "*batch"]:
        return masked(self.action_values(state, obs), allowed).max(-1)

    def act(
        self,
        state: DQNState,
        key: Key[Array, ""],
        obs: Obs,
        clock: Time,
        *,
        explore: bool = True,
        allowed: Mask = None,
        memory: Memory = None,
    ) -> Decision:
        epsilon = value_at(self.epsilon, clock) if explore else 0.0
        probs = ops.epsilon_greedy(self.action_values(state, obs), epsilon, allowed)
        action = ops.sample(key, probs)
        return Decision(action, jnp.log(ops.pick(probs, action)))

    def learn(
        self, state: DQNState, key: Key[Array, ""], block: Transition, clock: Time, *, memory: Memory = None
    ) -> tuple[DQNState, Metrics]:
        """Store the block, then update once for each multiple of `train_every` that it reached."""
        clock, steps = Clock.at(clock), block.reward.size
        experience = Experience.of(block, state.network.spec)
        replay = state.replay.add(jax.tree.map(lambda x: jax.lax.collapse(x, 0, 2), experience))

        def update(k: Int[Array, ""], carry: tuple[DQNState, Array]) -> tuple[DQNState, Array]:
            state, total_loss = carry
            due = clock.after((k + 1) * self.train_every - clock.phase(self.train_every))
            state, loss = self._update(state, replay.sample(key_at(key, due), self.batch_size), due)
            return state, total_loss + loss

        last = clock.firings(self.train_every, steps)
        warming_up = clock.firings(
            self.train_every, jnp.clip(clock.until(self.learning_starts) - 1, 0, steps)
        )
        # Replay stays outside the loop's carry, where vmap might have to select between two copies of it.
        state, loss = jax.lax.fori_loop(
            warming_up, last, update, (state.replace(replay=None), jnp.float32(0))
        )
        updates = last - warming_up
        metrics: Metrics = {
            "loss": Mean(loss, updates),
            "updates": Count(updates),
            "epsilon": value_at(self.epsilon, clock),
        }
        return state.replace(replay=replay), metrics

    def _update(self, state: DQNState, batch: Experience, clock: Clock) -> tuple[DQNState, Float[Array, ""]]:
        next_q = state.network.run(state.target_params, batch.next_obs)
        target = ops.q_learning_target(
            batch.reward, next_q, batch.terminated, gamma=self.gamma, next_allowed=batch.next_allowed
        )

        def td_loss(params: Params) -> Float[Array, ""]:
            q = ops.pick(state.network.run(params, batch.obs), batch.action)
            return _LOSSES[self.loss](q, target).mean()

        loss, grads = jax.value_and_grad(td_loss)(state.params)
        params, opt_state = descent.step(self, state.params, state.opt_state, grads, clock)

        # θ stands still until the next update, so every move of θ⁻ due before then can be made now.
        moves = (clock.phase(self.target_every) == 0) + clock.firings(self.target_every, self.train_every - 1)
        share = jnp.asarray(1 - (1 - self.tau) ** moves, jnp.float32)
        target_params = jax.lax.cond(
            moves > 0,
            lambda: optax.incremental_update(params, state.target_params, share),
            lambda: state.target_params,
        )
        return state.replace(params=params, target_params=target_params, opt_state=opt_state), loss
