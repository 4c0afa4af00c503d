"""What SAC and TD3 share: an actor, and two critics whose smaller value is believed (Fujimoto et al. 2018).

The networks work with flat actions in [-1, 1], so no setting depends on the size of the action box.
"""

import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import linen as nn
from jaxtyping import Array, Float, Key

from rljax import ops
from rljax.agents.experience import Batch
from rljax.agents.off_policy import OffPolicy, ReplayState
from rljax.clock import Clock, Time
from rljax.keys import split, twin
from rljax.networks import MLP, Branches, CriticNetwork, default_torso
from rljax.networks.network import Network, Params
from rljax.networks.torsos import takes_as_image
from rljax.spaces import Box
from rljax.types import Action, Decision, Mask, Memory, Obs, Spec

UnitAction = Float[Array, "*batch D"]


class Networks(NamedTuple):
    actor: Network
    critic: CriticNetwork

    @property
    def box(self) -> Box:
        space = self.actor.spec.action_space
        assert isinstance(space, Box)
        return space

    def to_unit(self, action: Action) -> UnitAction:
        centre, radius = self.box.centre_and_radius()
        unit = (jnp.asarray(action, jnp.float32) - centre) / radius
        return unit.reshape(*unit.shape[: unit.ndim - centre.ndim], centre.size)

    def from_unit(self, unit: UnitAction) -> Action:
        centre, radius = self.box.centre_and_radius()
        return centre + radius * unit.reshape(*unit.shape[:-1], *centre.shape)

    def both_q(self, critics: Params, obs: Obs, action: UnitAction) -> Float[Array, "2 *batch"]:
        return jnp.stack([self.critic.run(params, obs, action) for params in critics])

    def critic_loss(
        self, critics: Params, batch: Batch, next_value: Float[Array, " B"]
    ) -> tuple[Float[Array, ""], Float[Array, " B"]]:
        """Return both critics' ½ (y - Q)², summed, and the mean size of their TD errors."""
        q = self.both_q(critics, batch.obs, self.to_unit(batch.action))
        target = ops.td_target(batch.reward, next_value, batch.terminated, gamma=batch.discount)
        losses = ops.squared_loss(q[0], target) + ops.squared_loss(q[1], target)
        return (batch.weight * losses).mean(), abs(target - q).mean(0)


class TwinCritics(OffPolicy, kw_only=True):
    """Explores uniformly until learning starts, and by its actor from then on."""

    num_envs: int = 4
    train_every: int = 2
    target_every = None
    tau = 0.01

    def action_values(self, state: ReplayState, obs: Obs, action: Action) -> Float[Array, "*batch"]:
        """Return the smaller of the two critics' values."""
        obs, unit = state.normaliser.obs(obs), state.network.to_unit(action)
        return state.normaliser.reward_scale * state.network.both_q(state.params["critics"], obs, unit).min(0)

    def values(self, state: ReplayState, obs: Obs) -> Float[Array, "*batch"]:
        """Return the value of the greedy action."""
        unit = self._greedy(state, state.normaliser.obs(obs))
        return self.action_values(state, obs, state.network.from_unit(unit))

    def act(
        self,
        state: ReplayState,
        key: Key[Array, ""],
        obs: Obs,
        clock: Time,
        *,
        explore: bool = True,
        allowed: Mask = None,
        memory: Memory = None,
    ) -> Decision:
        obs = state.normaliser.obs(obs)
        if not explore:
            unit = self._greedy(state, obs)
            return Decision(state.network.from_unit(unit), jnp.zeros(unit.shape[:-1], jnp.float32))
        unit, log_prob = self._explore(state, key, obs)
        warming_up = Clock.at(clock).until(self.learning_starts) > 0
        unit = jnp.where(warming_up, jax.random.uniform(twin(key), unit.shape, jnp.float32, -1, 1), unit)
        log_prob = jnp.where(warming_up, -unit.shape[-1] * math.log(2), log_prob)
        stretch = np.log(state.network.box.centre_and_radius()[1]).sum()
        return Decision(state.network.from_unit(unit), log_prob - stretch)

    def _greedy(self, state: ReplayState, obs: Obs) -> UnitAction:
        raise NotImplementedError

    def _explore(self, state: ReplayState, key: Key[Array, ""], obs: Obs) -> tuple[UnitAction, Array]:
        """Draw actions, with their log-densities."""
        raise NotImplementedError

    def _build(self, key: Key[Array, ""], spec: Spec, actor_class: type[Network]) -> tuple[Networks, Any]:
        box = spec.action_space
        if not isinstance(box, Box):
            raise ValueError(
                f"{type(self).__name__} needs continuous actions, but got {box}. Use DQN or PPO."
            )
        if not box.is_bounded or box.dtype.kind != "f":
            raise ValueError(
                f"{type(self).__name__} needs bounded real actions with low < high, but got {box}. "
                "Give them such bounds, which cannot be traced, or use PPO."
            )
        torso = self.network or default_torso(spec.observation_space)
        networks = Networks(actor_class(spec, torso), CriticNetwork(spec, _with_room_for_action(torso, spec)))
        actor_key, *critic_keys = split(key, 3)
        action = jnp.zeros((1, math.prod(box.shape)), jnp.float32)
        critics = tuple(networks.critic.initial_params(key, action) for key in critic_keys)
        return networks, {"actor": networks.actor.initial_params(actor_key), "critics": critics}


def _with_room_for_action(torso: nn.Module, spec: Spec) -> nn.Module:
    """An action cannot join an image, so it joins the image's features."""
    first, *others = jax.tree.leaves(spec.observation_space)
    takes_image = takes_as_image(first.shape) and not others and not isinstance(torso, MLP | Branches)
    return Branches(MLP(), image=torso) if takes_image else torso
