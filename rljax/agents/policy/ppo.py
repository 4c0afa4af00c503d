"""Proximal policy optimisation (Schulman et al. 2017)."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import optax
from flax import linen as nn
from flax import struct
from jaxtyping import Array, Float, Key

from rljax import ops
from rljax.agents import descent
from rljax.agents.descent import Optimizer, check_optimizer
from rljax.agents.policy import actor_critic
from rljax.agents.policy.value_scale import ValueScale
from rljax.clock import Time
from rljax.config import Real, Settings, check_positive, check_switch, count, fraction, or_none, real, static
from rljax.networks import PolicyNetwork, ValueNetwork
from rljax.networks.heads import Params
from rljax.networks.torsos import check_torso
from rljax.replay import minibatches
from rljax.schedules import Rate, rate
from rljax.types import Action, Decision, Mask, Memory, Metrics, Obs, Spec, Transition


class Sample(NamedTuple):
    obs: Obs
    allowed: Mask
    action: Action
    log_prob: Float[Array, "*batch"]
    advantage: Float[Array, "*batch"]
    target: Float[Array, "*batch"]


class PPOState(struct.PyTreeNode):
    params: Params
    opt_state: optax.OptState
    value_scale: ValueScale
    actor: PolicyNetwork = struct.field(pytree_node=False)
    critic: ValueNetwork = struct.field(pytree_node=False)


class PPO(Settings, kw_only=True):
    """Proximal policy optimisation with GAE, for discrete and continuous actions.

    Each block is reused for several epochs of minibatch steps on the clipped surrogate objective.
    """

    learning_rate: Rate = rate(1e-3)
    """Step size of the optimiser."""
    gamma: Real = fraction(0.99)
    """Discount per step."""
    lam: Real = fraction(0.95)
    """GAE's λ: 0 trusts the critic after one step, 1 only at the end of the block."""
    clip: Real = real(0.2, check_positive)
    """How far the probability ratio may move from 1 and still gain."""
    entropy_weight: Real = real(0.0)
    """Weight of the entropy bonus."""
    value_weight: Real = real(0.5)
    """Weight of the critic's loss."""
    standardise_advantages: bool = static(True, check_switch)
    """Whether each block's advantages are brought to mean 0 and variance 1."""
    standardise_values: bool = static(True, check_switch)
    """Whether the critic learns in units of its targets' spread (PopArt), and so at any scale of reward."""
    num_envs: int = count(16)
    """Environments that step side by side."""
    unroll: int = count(128)
    """Steps that each environment takes between rounds of updates."""
    epochs: int = count(4)
    """Passes over each block."""
    minibatches: int = count(8)
    """Updates in one pass."""
    network: nn.Module | None = static(None, check_torso)
    """Torso of the actor, and of the separate critic; by default it follows from the observation space."""
    optimizer: Optimizer = static(optax.adam, check_optimizer)
    """The optax optimiser."""
    max_grad_norm: Real | None = real(0.5, or_none(check_positive))
    """Largest global norm of a gradient, if any."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if (block := self.num_envs * self.unroll) % self.minibatches:
            raise ValueError(
                f"minibatches must divide num_envs * unroll = {block}, but is {self.minibatches}."
            )

    def init(self, key: Key[Array, ""], spec: Spec) -> PPOState:
        params, actor, critic = actor_critic.build(key, spec, self.network)
        assert critic is not None
        return PPOState(params, descent.init(self, params), ValueScale.unit(), actor, critic)

    def for_acting(self, state: PPOState) -> PPOState:
        return state.replace(opt_state=None)

    def distribution(self, state: PPOState, obs: Obs, allowed: Mask = None) -> ops.Categorical | ops.Gaussian:
        return state.actor.run(state.params["actor"], obs, allowed)

    def values(self, state: PPOState, obs: Obs) -> Float[Array, "*batch"]:
        return state.value_scale.mean + state.value_scale.std * state.critic.run(state.params["critic"], obs)

    def act(
        self,
        state: PPOState,
        key: Key[Array, ""],
        obs: Obs,
        clock: Time,
        *,
        explore: bool = True,
        allowed: Mask = None,
        memory: Memory = None,
    ) -> Decision:
        return actor_critic.decide(self.distribution(state, obs, allowed), key, explore)

    def learn(
        self, state: PPOState, key: Key[Array, ""], block: Transition, clock: Time, *, memory: Memory = None
    ) -> tuple[PPOState, Metrics]:
        value, next_value = self.values(state, block.obs), self.values(state, block.next_obs)
        advantage = ops.gae(
            block.reward, value, next_value, block.terminated, block.truncated, gamma=self.gamma, lam=self.lam
        )
        target = value + advantage
        if self.standardise_values:
            scale, critic = state.value_scale.fit(target, state.params["critic"])
            state = state.replace(value_scale=scale, params=state.params | {"critic": critic})
        if self.standardise_advantages:
            advantage = ops.standardise(advantage)
        samples = Sample(block.obs, block.allowed, block.action, block.log_prob, advantage, target)

        def update(state: PPOState, batch: Sample) -> tuple[PPOState, Array]:
            grads, terms = jax.grad(self._loss, has_aux=True)(state.params, state, batch)
            params, opt_state = descent.step(self, state.params, state.opt_state, grads, clock)
            return state.replace(params=params, opt_state=opt_state), terms

        state, terms = minibatches.scan(update, state, key, samples, self.epochs, self.minibatches)
        return state, dict(
            zip(("policy_loss", "value_loss", "entropy", "approx_kl"), terms.mean(0), strict=True)
        )

    def _loss(
        self, params: Params, state: PPOState, batch: Sample
    ) -> tuple[Float[Array, ""], Float[Array, " 4"]]:
        state = state.replace(params=params)
        policy = self.distribution(state, batch.obs, batch.allowed)
        log_prob, entropy = policy.log_prob(batch.action), policy.entropy()
        policy_loss = ops.clipped_surrogate_loss(log_prob, batch.log_prob, batch.advantage, clip=self.clip)
        value_loss = ops.squared_loss(self.values(state, batch.obs), batch.target) / state.value_scale.std**2
        loss = policy_loss + self.value_weight * value_loss - self.entropy_weight * entropy

        log_ratio = log_prob - batch.log_prob
        return loss.mean(), jnp.stack(
            [policy_loss, value_loss, entropy, jnp.expm1(log_ratio) - log_ratio]
        ).mean(1)
