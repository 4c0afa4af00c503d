"""Proximal policy optimisation (Schulman et al. 2017)."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Key

from rljax import ops
from rljax.agents import descent
from rljax.agents.policy.actor_critic import ActorCritic, ActorCriticState, Sample
from rljax.clock import Time
from rljax.config import Real, check_positive, count, real
from rljax.networks.network import Params
from rljax.replay import minibatches
from rljax.types import Memory, Metrics, Transition

_TERMS = "policy_loss", "value_loss", "entropy", "approx_kl"


class PPO(ActorCritic, kw_only=True):
    """Proximal policy optimisation with GAE, for discrete and continuous actions.

    Each block is reused for several epochs of minibatch steps on the clipped surrogate objective.
    """

    unroll: int = 128
    clip: Real = real(0.2, check_positive)
    """How far the probability ratio may move from 1 and still gain."""
    epochs: int = count(4)
    """Passes over each block."""
    minibatches: int = count(8)
    """Updates in one pass."""

    def __post_init__(self) -> None:
        super().__post_init__()
        minibatches.check_divides(
            self.minibatches, self.num_envs, self.unroll, recurrent=bool(self.memory_size)
        )

    def learn(
        self,
        state: ActorCriticState,
        key: Key[Array, ""],
        block: Transition,
        clock: Time,
        *,
        memory: Memory = None,
    ) -> tuple[ActorCriticState, Metrics]:
        def update(state: ActorCriticState, batch: Sample, memory: Memory) -> tuple[ActorCriticState, Array]:
            grads, terms = jax.grad(self._loss, has_aux=True)(state.params, state, batch, memory)
            params, opt_state = descent.step(self, state.params, state.opt_state, grads, clock)
            return state.replace(params=params, opt_state=opt_state), terms

        state, samples = self._assess(state, block, memory)
        state, terms = minibatches.scan(update, state, key, samples, self.epochs, self.minibatches, memory)
        metrics: Metrics = dict(zip(_TERMS, terms.mean(0), strict=True))
        return state.replace(normaliser=state.normaliser.add_obs(block)), metrics

    def _loss(
        self, params: Params, state: ActorCriticState, batch: Sample, memory: Memory
    ) -> tuple[Float[Array, ""], Float[Array, " 4"]]:
        state = state.replace(params=params)
        policy, _ = state.policy(batch.obs, batch.allowed, memory, batch.first)
        log_prob, entropy = policy.log_prob(batch.action), policy.entropy()
        policy_loss = ops.clipped_surrogate_loss(log_prob, batch.log_prob, batch.advantage, clip=self.clip)
        value_loss = state.value_loss(batch, memory)
        loss = policy_loss + self.value_weight * value_loss - self.entropy_weight * entropy

        log_ratio = log_prob - batch.log_prob
        terms = jnp.stack([policy_loss, value_loss, entropy, jnp.expm1(log_ratio) - log_ratio])
        return loss.mean(), terms.reshape(len(_TERMS), -1).mean(1)
