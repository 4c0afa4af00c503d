"""Parallelised Q-networks (Gallici et al. 2025)."""

from typing import NamedTuple

import jax
import optax
from flax import struct
from jaxtyping import Array, Float, Int, Key

from rljax import ops, spaces
from rljax.agents import descent
from rljax.agents.normaliser import Normaliser
from rljax.agents.settings import DeepSettings
from rljax.agents.value import acting
from rljax.clock import Time
from rljax.config import Real, check_switch, count, fraction, static
from rljax.networks import QNetwork, default_torso
from rljax.networks.network import First, Params, blank_memory
from rljax.networks.torsos import with_layer_norm
from rljax.ops.arrays import masked
from rljax.replay import minibatches
from rljax.schedules import Linear, Rate, rate, value_at
from rljax.types import Decision, Mask, Memory, Metrics, Obs, Spec, Transition


class Sample(NamedTuple):
    obs: Obs
    first: First
    action: Int[Array, "*batch"]
    target: Float[Array, "*batch"]


class PQNState(struct.PyTreeNode):
    params: Params
    opt_state: optax.OptState
    normaliser: Normaliser
    network: QNetwork = struct.field(pytree_node=False)

    def q(self, obs: Obs, memory: Memory = None, first: First = None) -> tuple[Float[Array, "... A"], Memory]:
        return self.network.recur(self.params, self.normaliser.obs(obs), memory=memory, first=first)


class PQN(DeepSettings, kw_only=True):
    """Q(λ) on many environments at once, with layer norm in place of replay and a target network.

    Each block gives the targets G = r + γ ((1 - λ) max Q(s', ·) + λ G'), for some epochs of minibatch steps.
    """

    num_envs: int = 32
    unroll: int = 32
    max_grad_norm = 10.0
    lam: Real = fraction(0.95)
    """Peng's λ: 0 is one-step Q-learning, and 1 bootstraps only at the end of the block."""
    epsilon: Rate = rate(Linear(1.0, 0.05, 100_000), high=1)
    """Chance of a uniformly random action while exploring."""
    epochs: int = count(2)
    """Passes over each block."""
    minibatches: int = count(8)
    """Updates in one pass."""
    layer_norm: bool = static(True, check_switch)
    """Whether to switch on layer norm in a built-in torso. A module of your own must bring its own."""
    memory_size: int | None = count(None)
    """Width of a GRU after the torso, which makes the agent recurrent."""

    def __post_init__(self) -> None:
        super().__post_init__()
        minibatches.check_divides(
            self.minibatches, self.num_envs, self.unroll, recurrent=bool(self.memory_size)
        )

    def init(self, key: Key[Array, ""], spec: Spec) -> PQNState:
        acting.check_discrete(self, spec)
        torso = self.network or default_torso(spec.observation_space)
        network = QNetwork(spec, with_layer_norm(torso) if self.layer_norm else torso, self.memory_size)
        params = network.initial_params(key)
        return PQNState(params, descent.init(self, params), Normaliser.of(self, spec), network)

    def initial_memory(self, n: int) -> Memory:
        return blank_memory(self.memory_size, n)

    def for_acting(self, state: PQNState) -> PQNState:
        return state.replace(opt_state=None)

    def action_values(self, state: PQNState, obs: Obs, memory: Memory = None) -> Float[Array, "*batch A"]:
        return state.normaliser.reward_scale * state.q(obs, memory)[0]

    def values(
        self, state: PQNState, obs: Obs, allowed: Mask = None, memory: Memory = None
    ) -> Float[Array, "*batch"]:
        return masked(self.action_values(state, obs, memory), allowed).max(-1)

    def act(
        self,
        state: PQNState,
        key: Key[Array, ""],
        obs: Obs,
        clock: Time,
        *,
        explore: bool = True,
        allowed: Mask = None,
        memory: Memory = None,
    ) -> Decision:
        q, memory = state.q(obs, memory)
        return acting.decide(q, key, self.epsilon if explore else 0, clock, allowed)._replace(memory=memory)

    def learn(
        self, state: PQNState, key: Key[Array, ""], block: Transition, clock: Time, *, memory: Memory = None
    ) -> tuple[PQNState, Metrics]:
        state = state.replace(normaliser=state.normaliser.add_obs(block).add_rewards(block, self.gamma))
        _, memories = state.q(block.obs, memory, block.first)
        next_q, _ = minibatches.in_chunks(state.q, block.next_obs, memories)
        reward = block.reward / state.normaliser.reward_scale
        next_value = masked(next_q, block.next_allowed).max(-1)
        target = ops.lambda_returns(
            reward, next_value, block.terminated, block.truncated, gamma=self.gamma, lam=self.lam
        )
        obs = spaces.compact(state.network.spec.observation_space, block.obs)
        samples = Sample(obs, block.first if self.memory_size else None, block.action, target)

        def update(state: PQNState, batch: Sample, memory: Memory) -> tuple[PQNState, Float[Array, ""]]:
            def td_loss(params: Params) -> Float[Array, ""]:
                q, _ = state.replace(params=params).q(batch.obs, memory, batch.first)
                return ops.squared_loss(ops.pick(q, batch.action), batch.target).mean()

            loss, grads = jax.value_and_grad(td_loss)(state.params)
            params, opt_state = descent.step(self, state.params, state.opt_state, grads, clock)
            return state.replace(params=params, opt_state=opt_state), loss

        state, losses = minibatches.scan(update, state, key, samples, self.epochs, self.minibatches, memory)
        return state, {"loss": losses.mean(), "epsilon": value_at(self.epsilon, clock)}
