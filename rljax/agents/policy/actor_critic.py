"""What the on-policy gradient agents share: their networks, acting on a distribution, and advantages."""

from typing import NamedTuple

import jax.numpy as jnp
import optax
from flax import linen as nn
from flax import struct
from jaxtyping import Array, Float, Key

from rljax import ops, spaces
from rljax.agents import descent
from rljax.agents.normaliser import Normaliser
from rljax.agents.policy import successors
from rljax.agents.policy.value_scale import ValueScale
from rljax.agents.settings import DeepSettings
from rljax.clock import Time
from rljax.config import Real, check_switch, count, fraction, real, static
from rljax.keys import split
from rljax.networks import PolicyNetwork, ValueNetwork, default_torso
from rljax.networks.network import First, Params, blank_memory
from rljax.ops import Categorical, Gaussian
from rljax.replay import minibatches
from rljax.types import Action, Decision, Mask, Memory, Obs, Spec, Transition


def build(
    key: Key[Array, ""],
    spec: Spec,
    torso: nn.Module | None,
    memory_size: int | None = None,
    *,
    with_critic: bool = True,
) -> tuple[Params, PolicyNetwork, ValueNetwork | None]:
    """Make the parameters, the actor and the critic. The two share a design but no weights."""
    design = spec, torso or default_torso(spec.observation_space, jnp.tanh), memory_size
    actor, critic = PolicyNetwork(*design), ValueNetwork(*design) if with_critic else None
    actor_key, critic_key = split(key, 2)
    params = {
        "actor": actor.initial_params(actor_key),
        "critic": critic and critic.initial_params(critic_key),
    }
    return params, actor, critic


def decide(policy: Categorical | Gaussian, key: Key[Array, ""], explore: bool) -> Decision:
    """Sample an action, or take the likeliest. `log_prob` is that of the rule which was followed."""
    if explore:
        action = policy.sample(key)
        return Decision(action, policy.log_prob(action))
    action = policy.mode(key)
    if isinstance(policy, Categorical):
        return Decision(action, jnp.log(ops.pick(ops.greedy(*policy), action)))
    return Decision(action, jnp.zeros_like(policy.entropy()))


class Sample(NamedTuple):
    obs: Obs
    first: First
    allowed: Mask
    action: Action
    log_prob: Float[Array, "*batch"]
    advantage: Float[Array, "*batch"]
    target: Float[Array, "*batch"]


class ActorCriticState(struct.PyTreeNode):
    """A memory, if there is one, is the actor's and the critic's, each under its name."""

    params: Params
    opt_state: optax.OptState
    value_scale: ValueScale
    normaliser: Normaliser
    actor: PolicyNetwork = struct.field(pytree_node=False)
    critic: ValueNetwork = struct.field(pytree_node=False)

    def policy(
        self, obs: Obs, allowed: Mask = None, memory: Memory = None, first: First = None
    ) -> tuple[Categorical | Gaussian, Memory]:
        """Return π(·|s), and the actor's part of the memory after each observation."""
        obs, memory = self.normaliser.obs(obs), memory and memory["actor"]
        return self.actor.recur(self.params["actor"], obs, allowed, memory=memory, first=first)

    def value(
        self, obs: Obs, memory: Memory = None, first: First = None
    ) -> tuple[Float[Array, "*batch"], Memory]:
        """Return V(s) in units of the normalised reward, and the critic's part of the memory."""
        obs, memory = self.normaliser.obs(obs), memory and memory["critic"]
        output, memory = self.critic.recur(self.params["critic"], obs, memory=memory, first=first)
        return self.value_scale.mean + self.value_scale.std * output, memory

    def value_loss(self, batch: Sample, memory: Memory) -> Float[Array, "*batch"]:
        value, _ = self.value(batch.obs, memory, batch.first)
        return ops.squared_loss(value, batch.target) / self.value_scale.std**2


class ActorCritic(DeepSettings, kw_only=True):
    """A policy and a critic that learn from each block as it comes. A subclass adds `learn`."""

    max_grad_norm = 0.5
    lam: Real = fraction(0.95)
    """GAE's λ: 0 trusts the critic after one step, 1 only at the end of the block."""
    entropy_weight: Real = real(0.0)
    """Weight of the entropy bonus."""
    value_weight: Real = real(0.5)
    """Weight of the critic's loss."""
    standardise_advantages: bool = static(True, check_switch)
    """Whether each block's advantages are brought to mean 0 and variance 1."""
    standardise_values: bool = static(True, check_switch)
    """Whether the critic learns in units of its targets' spread (PopArt), and so at any scale of reward."""
    memory_size: int | None = count(None)
    """Width of a GRU after each torso, which makes the agent recurrent."""

    def init(self, key: Key[Array, ""], spec: Spec) -> ActorCriticState:
        params, actor, critic = build(key, spec, self.network, self.memory_size)
        assert critic is not None
        opt_state, normaliser = descent.init(self, params), Normaliser.of(self, spec)
        return ActorCriticState(params, opt_state, ValueScale.unit(), normaliser, actor, critic)

    def initial_memory(self, n: int) -> Memory:
        return self.memory_size and {name: blank_memory(self.memory_size, n) for name in ("actor", "critic")}

    def for_acting(self, state: ActorCriticState) -> ActorCriticState:
        return state.replace(opt_state=None)

    def distribution(
        self, state: ActorCriticState, obs: Obs, allowed: Mask = None, memory: Memory = None
    ) -> Categorical | Gaussian:
        return state.policy(obs, allowed, memory)[0]

    def values(self, state: ActorCriticState, obs: Obs, memory: Memory = None) -> Float[Array, "*batch"]:
        return state.normaliser.reward_scale * state.value(obs, memory)[0]

    def act(
        self,
        state: ActorCriticState,
        key: Key[Array, ""],
        obs: Obs,
        clock: Time,
        *,
        explore: bool = True,
        allowed: Mask = None,
        memory: Memory = None,
    ) -> Decision:
        policy, actor_memory = state.policy(obs, allowed, memory)
        memory = memory and {"actor": actor_memory, "critic": state.value(obs, memory)[1]}
        return decide(policy, key, explore)._replace(memory=memory)

    def _assess(
        self, state: ActorCriticState, block: Transition, memory: Memory
    ) -> tuple[ActorCriticState, Sample]:
        """Work out a block's advantages and value targets, and fit the scales of rewards and values to it.

        The caller fits that of observations after its update, which must see the policy that acted.
        """
        state = state.replace(normaliser=state.normaliser.add_rewards(block, self.gamma))
        if memory is None:
            value, _ = minibatches.in_chunks(state.value, block.obs)
            next_value = successors.values(lambda state, obs: state.value(obs)[0], state, block, value)
        else:
            value, memories = state.value(block.obs, memory, block.first)
            next_value, _ = state.value(block.next_obs, {"critic": memories})
        reward = block.reward / state.normaliser.reward_scale
        advantage = ops.gae(
            reward, value, next_value, block.terminated, block.truncated, gamma=self.gamma, lam=self.lam
        )
        target = value + advantage
        if self.standardise_values:
            scale, critic = state.value_scale.fit(target, state.params["critic"])
            state = state.replace(value_scale=scale, params=state.params | {"critic": critic})
        if self.standardise_advantages and advantage.size > 1:  # One alone would always become 0.
            advantage = ops.standardise(advantage)
        obs = spaces.compact(state.actor.spec.observation_space, block.obs)
        first = block.first if self.memory_size else None
        return state, Sample(obs, first, block.allowed, block.action, block.log_prob, advantage, target)
