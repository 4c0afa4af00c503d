"""Synchronous advantage actor-critic (Mnih et al. 2016)."""

import jax
from jaxtyping import Array, Float, Key

from rljax import ops
from rljax.agents import descent
from rljax.agents.policy.actor_critic import ActorCritic, ActorCriticState
from rljax.clock import Time
from rljax.networks.network import Params
from rljax.types import Memory, Metrics, Transition


class A2C(ActorCritic, kw_only=True):
    """Advantage actor-critic with GAE, for discrete and continuous actions.

    Each block gives one step up A ∇log π(a|s), and one step of V towards its λ-return.
    """

    learning_rate = 2e-3
    lam = 1.0
    num_envs: int = 8
    unroll: int = 64

    def learn(
        self,
        state: ActorCriticState,
        key: Key[Array, ""],
        block: Transition,
        clock: Time,
        *,
        memory: Memory = None,
    ) -> tuple[ActorCriticState, Metrics]:
        state, batch = self._assess(state, block, memory)

        def loss(params: Params) -> tuple[Float[Array, ""], Metrics]:
            now = state.replace(params=params)
            policy, _ = now.policy(batch.obs, batch.allowed, memory, batch.first)
            policy_loss = ops.policy_gradient_loss(policy.log_prob(batch.action), batch.advantage).mean()
            value_loss, entropy = now.value_loss(batch, memory).mean(), policy.entropy().mean()
            total = policy_loss + self.value_weight * value_loss - self.entropy_weight * entropy
            return total, {"policy_loss": policy_loss, "value_loss": value_loss, "entropy": entropy}

        grads, metrics = jax.grad(loss, has_aux=True)(state.params)
        params, opt_state = descent.step(self, state.params, state.opt_state, grads, clock)
        normaliser = state.normaliser.add_obs(block)
        return state.replace(params=params, opt_state=opt_state, normaliser=normaliser), metrics
