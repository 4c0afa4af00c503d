"""Deep Q-learning (Mnih et al. 2015), with the options that Rainbow combines (Hessel et al. 2018)."""

from functools import partial
from typing import Any, Literal

import jax
from jaxtyping import Array, Float, Key

from rljax import ops
from rljax.agents import descent
from rljax.agents.experience import Batch
from rljax.agents.off_policy import ReplayState, Update
from rljax.agents.value import acting
from rljax.agents.value.replay_q import ReplayQ
from rljax.clock import Clock
from rljax.config import choice
from rljax.networks import QNetwork, default_torso
from rljax.networks.network import Params
from rljax.types import Obs, Spec

_LOSSES: dict[str, Any] = {"squared": ops.squared_loss, "huber": ops.huber_loss}


class DQN(ReplayQ, kw_only=True):
    """Deep Q-learning with replay and a target network, for discrete actions.

    Each update moves Q(s, a; θ) towards y = r + γ max Q(s', ·; θ⁻) on a batch drawn from replay.
    """

    loss: Literal["squared", "huber"] = choice("squared", "huber")
    """Loss on the TD error."""

    def init(self, key: Key[Array, ""], spec: Spec) -> ReplayState:
        acting.check_discrete(self, spec)
        torso = self.network or default_torso(spec.observation_space, jax.nn.silu)
        network = QNetwork(spec, torso, dueling=self.dueling)
        params = network.initial_params(key)
        return self._start(spec, network, params, params, descent.init(self, params))

    def action_values(self, state: ReplayState, obs: Obs) -> Float[Array, "*batch actions"]:
        return state.normaliser.reward_scale * state.network.run(state.params, state.normaliser.obs(obs))

    def _update(self, state: ReplayState, key: Key[Array, ""], batch: Batch, clock: Clock) -> Update:
        q = state.network.run
        next_q = q(state.target_params, batch.next_obs)
        if self.double:
            rule = partial(ops.double_q_target, batch.reward, q(state.params, batch.next_obs))
        else:
            rule = partial(ops.q_learning_target, batch.reward)
        target = rule(next_q, batch.terminated, gamma=batch.discount, next_allowed=batch.next_allowed)

        def td_loss(params: Params) -> tuple[Float[Array, ""], Float[Array, " B"]]:
            taken = ops.pick(q(params, batch.obs), batch.action)
            return (batch.weight * _LOSSES[self.loss](taken, target)).mean(), target - taken

        (loss, errors), grads = jax.value_and_grad(td_loss, has_aux=True)(state.params)
        return Update(*descent.step(self, state.params, state.opt_state, grads, clock), errors, (loss,))
