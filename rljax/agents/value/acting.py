"""How the agents with action values act."""

from jaxtyping import Array, Float, Key

from rljax import ops
from rljax.clock import Time
from rljax.schedules import Rate, value_at
from rljax.spaces import Discrete
from rljax.types import Decision, Mask, Spec


def check_discrete(agent: object, spec: Spec) -> None:
    if not isinstance(spec.action_space, Discrete):
        name = type(agent).__name__
        raise ValueError(f"{name} needs discrete actions, but got {spec.action_space}. Use PPO, SAC or TD3.")


def decide(
    q: Float[Array, "N actions"], key: Key[Array, ""], epsilon: Rate, clock: Time, allowed: Mask
) -> Decision:
    """Act ε-greedily among the allowed actions."""
    return ops.policies.decide(key, ops.epsilon_greedy(q, value_at(epsilon, clock), allowed))
