"""Twin delayed deep deterministic policy gradient (Fujimoto et al. 2018)."""

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Float, Key

from rljax import kernels, ops
from rljax.agents import descent
from rljax.agents.experience import Batch
from rljax.agents.off_policy import ReplayState, Update
from rljax.agents.policy.twin_critics import TwinCritics, UnitAction
from rljax.clock import Clock
from rljax.config import Real, check_count, count, real
from rljax.networks import DeterministicPolicyNetwork
from rljax.networks.network import Params
from rljax.types import Obs, Spec


class TD3(TwinCritics, kw_only=True):
    """Twin delayed DDPG, for bounded continuous actions.

    The critics move towards r + γ min Q(s', μ(s'; φ⁻) + noise; θ⁻), and now and then the actor ascends Q₁.
    Noise is measured in half-widths of the action box.
    """

    _metric_names = ("critic_loss",)

    exploration_noise: Real = real(0.1)
    """Standard deviation of the noise on actions taken."""
    target_noise: Real = real(0.2)
    """Standard deviation of the noise on a target's action."""
    target_noise_clip: Real = real(0.5)
    """Largest size of that noise."""
    policy_delay: int = count(2)
    """Updates of the critics for each one of the actor."""

    def __post_init__(self) -> None:
        super().__post_init__()
        check_count("train_every * policy_delay", self.policy_period)

    @property
    def policy_period(self) -> int:
        return self.train_every * self.policy_delay

    def init(self, key: Key[Array, ""], spec: Spec) -> ReplayState:
        networks, params = self._build(key, spec, DeterministicPolicyNetwork)
        opt_state = {name: descent.init(self, part) for name, part in params.items()}
        return self._start(spec, networks, params, params, opt_state)

    def _greedy(self, state: ReplayState, obs: Obs) -> UnitAction:
        return state.network.actor.run(state.params["actor"], obs)

    def _explore(self, state: ReplayState, key: Key[Array, ""], obs: Obs) -> tuple[UnitAction, Array]:
        noisy = ops.Gaussian(
            self._greedy(state, obs), jnp.log(jnp.asarray(self.exploration_noise, jnp.float32))
        )
        action = noisy.sample(key)
        return action, jnp.where(self.exploration_noise > 0, noisy.log_prob(action), 0)

    def _update(self, state: ReplayState, key: Key[Array, ""], batch: Batch, clock: Clock) -> Update:
        networks, params, opt_state = state.network, state.params, state.opt_state
        action = networks.actor.run(state.target_params["actor"], batch.next_obs)
        noise = self.target_noise * kernels.stored(jax.random.normal(key, action.shape, jnp.float32))
        action = jnp.clip(action + noise.clip(-self.target_noise_clip, self.target_noise_clip), -1, 1)
        next_value = networks.both_q(state.target_params["critics"], batch.next_obs, action).min(0)

        fit = jax.value_and_grad(networks.critic_loss, has_aux=True)
        (critic_loss, errors), grads = fit(params["critics"], batch, next_value)
        critics, critics_opt = descent.step(self, params["critics"], opt_state["critics"], grads, clock)

        def actor_loss(actor: Params) -> Float[Array, ""]:
            return -networks.critic.run(critics[0], batch.obs, networks.actor.run(actor, batch.obs)).mean()

        def improve(actor: Params, actor_opt: optax.OptState) -> tuple[Params, optax.OptState]:
            return descent.step(self, actor, actor_opt, jax.grad(actor_loss)(actor), clock)

        due = clock.phase(self.policy_period) == 0
        actor, actor_opt = jax.lax.cond(due, improve, lambda *same: same, params["actor"], opt_state["actor"])
        params, opt_state = {"actor": actor, "critics": critics}, {"actor": actor_opt, "critics": critics_opt}
        return Update(params, opt_state, errors, (critic_loss,))
