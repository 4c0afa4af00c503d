"""Soft actor-critic with a learnt temperature (Haarnoja et al. 2018, "Algorithms and Applications")."""

import math
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Key

from rljax import ops
from rljax.agents import descent
from rljax.agents.experience import Batch
from rljax.agents.off_policy import ReplayState, Update
from rljax.agents.policy.twin_critics import TwinCritics, UnitAction
from rljax.clock import Clock
from rljax.config import Real, check_finite, check_positive, check_switch, real, static
from rljax.keys import split
from rljax.networks import SquashedPolicyNetwork
from rljax.networks.network import Params
from rljax.types import Obs, Spec


class SAC(TwinCritics, kw_only=True):
    """Soft actor-critic, for bounded continuous actions.

    The critics move towards r + γ (min Q(s', a'; θ⁻) - α log π(a'|s')), the actor ascends min Q - α log π,
    and the temperature α moves so as to hold the policy's entropy at its target.
    """

    _metric_names = "critic_loss", "actor_loss", "entropy", "temperature"

    temperature: Real = real(0.2, check_positive)
    """α, the worth of a nat of entropy in reward. A learnt one starts here, in normalised reward."""
    learn_temperature: bool = static(True, check_switch)
    """Whether α is learnt, or stays at `temperature`."""
    target_entropy: Real | None = real(None, check_finite)
    """Entropy to hold, of actions scaled to [-1, 1]; by default -1 for each of their entries."""

    def init(self, key: Key[Array, ""], spec: Spec) -> ReplayState:
        networks, params = self._build(key, spec, SquashedPolicyNetwork)
        if self.learn_temperature:
            params["log_temperature"] = jnp.log(jnp.asarray(self.temperature, jnp.float32))
        opt_state = {name: descent.init(self, part) for name, part in params.items()}
        return self._start(spec, networks, params, {"critics": params["critics"]}, opt_state)

    def _policy(self, state: ReplayState, obs: Obs) -> ops.SquashedGaussian:
        return state.network.actor.run(state.params["actor"], obs)

    def _greedy(self, state: ReplayState, obs: Obs) -> UnitAction:
        return self._policy(state, obs).mode()

    def _explore(self, state: ReplayState, key: Key[Array, ""], obs: Obs) -> tuple[UnitAction, Array]:
        return self._policy(state, obs).sample_with_log_prob(key)

    def _update(self, state: ReplayState, key: Key[Array, ""], batch: Batch, clock: Clock) -> Update:
        networks, (now_key, next_key) = state.network, split(key, 2)
        unit = state.normaliser.reward_scale
        alpha = (
            jnp.exp(state.params["log_temperature"]) if self.learn_temperature else self.temperature / unit
        )
        wanted = -math.prod(networks.box.shape) if self.target_entropy is None else self.target_entropy

        def soft_value(critics: Params, state: ReplayState, key: Array, obs: Obs) -> tuple[Array, Array]:
            action, log_prob = self._explore(state, key, obs)
            return networks.both_q(critics, obs, action).min(0) - alpha * log_prob, -log_prob.mean()

        next_value, _ = soft_value(state.target_params["critics"], state, next_key, batch.next_obs)

        def loss(params: Params) -> tuple[Float[Array, ""], Any]:
            """Add up three losses. Each depends on its own part of `params` alone."""
            critic_loss, errors = networks.critic_loss(params["critics"], batch, next_value)
            value, entropy = soft_value(
                state.params["critics"], state.replace(params=params), now_key, batch.obs
            )
            temperature_loss = params.get("log_temperature", 0) * jax.lax.stop_gradient(entropy - wanted)
            terms = critic_loss, -value.mean(), entropy, jnp.asarray(alpha * unit)
            return critic_loss - value.mean() + temperature_loss, (errors, terms)

        grads, (errors, terms) = jax.grad(loss, has_aux=True)(state.params)
        params, opt_state = {}, {}
        for name, part in state.params.items():
            params[name], opt_state[name] = descent.step(
                self, part, state.opt_state[name], grads[name], clock
            )
        return Update(params, opt_state, errors, terms)
