"""What policy-gradient agents share: building their networks, and acting on a distribution."""

import jax.numpy as jnp
from flax import linen as nn
from jaxtyping import Array, Key

from rljax.keys import split
from rljax.networks import PolicyNetwork, ValueNetwork, default_torso
from rljax.networks.heads import Params
from rljax.ops import Categorical, Gaussian, greedy, pick
from rljax.types import Decision, Spec


def build(
    key: Key[Array, ""], spec: Spec, torso: nn.Module | None, *, with_critic: bool = True
) -> tuple[Params, PolicyNetwork, ValueNetwork | None]:
    """Make the parameters, the actor and the critic. The two share a design but no weights."""
    torso = torso or default_torso(spec.observation_space, jnp.tanh)
    actor, critic = PolicyNetwork(spec, torso), ValueNetwork(spec, torso) if with_critic else None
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
        return Decision(action, jnp.log(pick(greedy(*policy), action)))
    return Decision(action, jnp.zeros_like(policy.entropy()))
