"""Implicit quantile networks (Dabney et al. 2018)."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Key

from rljax import kernels, ops
from rljax.agents import descent
from rljax.agents.experience import Batch
from rljax.agents.off_policy import ReplayState, Update
from rljax.agents.value import acting
from rljax.agents.value.replay_q import ReplayQ
from rljax.clock import Clock
from rljax.config import Real, check_fraction, check_positive, count, is_traced, real
from rljax.networks import QuantileNetwork, default_torso
from rljax.networks.network import Params
from rljax.ops.arrays import floats
from rljax.types import Obs, Spec


class IQN(ReplayQ, kw_only=True):
    """Distributional Q-learning with implicit quantiles, for discrete actions.

    The network gives any quantile Z_τ(s, a) of the return. Each update fits random ones to samples of
    r + γ Z(s', a*; θ⁻) by quantile regression.
    """

    batch_size: int = 32
    normalise_rewards: bool = True  # The loss changes its shape at errors of κ, so their unit matters.
    fractions: int = count(8)
    """The paper's N: random fractions τ at which each transition is fitted."""
    target_fractions: int = count(8)
    """The paper's N′: samples of each transition's target."""
    acting_fractions: int = count(32)
    """The paper's K: evenly spaced quantiles whose mean is an action's value."""
    kappa: Real = real(0.02, check_positive)
    """Size of error up to which the loss is quadratic. A large one biases quantiles and their mean."""

    def init(self, key: Key[Array, ""], spec: Spec) -> ReplayState:
        acting.check_discrete(self, spec)
        torso = self.network or default_torso(spec.observation_space, jax.nn.silu)
        network = QuantileNetwork(spec, torso, dueling=self.dueling)
        params = network.initial_params(key, jnp.zeros(1, jnp.float32))
        return self._start(spec, network, params, params, descent.init(self, params))

    def quantiles(
        self, state: ReplayState, obs: Obs, fractions: Float[Array, " K"]
    ) -> Float[Array, "K *batch actions"]:
        """Return each action's return at the given fractions of its distribution."""
        for fraction in [] if is_traced(fractions) else np.ravel(fractions):
            check_fraction("each fraction", fraction)
        z = state.network.run(state.params, state.normaliser.obs(obs), floats(fractions).ravel())
        return state.normaliser.reward_scale * z

    def action_values(self, state: ReplayState, obs: Obs) -> Float[Array, "*batch actions"]:
        return _mean(self.quantiles(state, obs, self._even_fractions()))

    def _even_fractions(self) -> Float[Array, " K"]:
        return (jnp.arange(self.acting_fractions, dtype=jnp.float32) + 0.5) / self.acting_fractions

    def _update(self, state: ReplayState, key: Key[Array, ""], batch: Batch, clock: Clock) -> Update:
        z, shape = state.network.run, (self.fractions + self.target_fractions, len(batch.reward))
        drawn = kernels.stored(jax.random.uniform(key, shape, jnp.float32))
        fractions, target_fractions = jnp.split(drawn, [self.fractions])
        chooser = state.params if self.double else state.target_params
        next_q = _mean(z(chooser, batch.next_obs, self._even_fractions()))
        next_z = z(state.target_params, batch.next_obs, target_fractions)
        # The means choose the next action, and each sample values it.
        rule = partial(ops.double_q_target, gamma=batch.discount, next_allowed=batch.next_allowed)
        targets = jax.vmap(lambda sample: rule(batch.reward, next_q, sample, batch.terminated))(next_z)

        def quantile_loss(params: Params) -> tuple[Float[Array, ""], Float[Array, " B"]]:
            taken = jax.vmap(ops.pick, (0, None))(z(params, batch.obs, fractions), batch.action)
            losses = ops.quantile_loss(taken, fractions, targets, kappa=self.kappa)
            return (batch.weight * losses).mean(), losses / self.fractions

        (loss, errors), grads = jax.value_and_grad(quantile_loss, has_aux=True)(state.params)
        return Update(*descent.step(self, state.params, state.opt_state, grads, clock), errors, (loss,))


def _mean(quantiles: Float[Array, "K *batch actions"]) -> Float[Array, "*batch actions"]:
    """Fused with this mean, the whole network would run in slivers on CPU."""
    return kernels.stored(quantiles).mean(0)
