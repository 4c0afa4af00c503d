"""The policy that linear action values imply."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int, Key

from rljax import ops, spaces
from rljax.config import Real, Settings, fraction, real
from rljax.keys import Seed, as_key
from rljax.linear import precision
from rljax.linear.features import Features, check_features
from rljax.linear.features.base import observations
from rljax.linear.features.composed import check_matrix
from rljax.ops.arrays import masked
from rljax.ops.policies import decide
from rljax.spaces import Discrete
from rljax.types import Decision, Mask, Memory, Obs, Spec


class GreedyPolicy(Settings):
    """Takes an action with the largest Q(s, a) = weights[a] · φ(s). Ties share their chances."""

    basis: Features = real(check=check_features)
    weights: Float[Array, "A k"] = real(check=check_matrix)
    epsilon: Real = fraction(0.0)
    """Chance of a uniformly random action when asked to explore, as by `rljax.collect`."""

    def __call__(self, key: Seed, obs: Obs, allowed: Mask = None) -> Int[Array, ""]:
        """Return the action for one observation."""
        return ops.sample(as_key(key), ops.greedy(self._of_one(observations("obs", obs)), allowed))

    def action_values(self, obs: Obs) -> Float[Array, "n A"]:
        """Return Q for a batch of n observations."""
        obs = observations("obs", obs)
        return precision.widest(lambda: _action_values(self, obs))

    def values(self, obs: Obs, allowed: Mask = None) -> Float[Array, " n"]:
        return precision.widest(lambda: masked(self.action_values(obs), allowed).max(-1))

    def table(self, allowed: Bool[Array, "S A"]) -> Float[Array, "S A"]:
        """Return the chance of each action in each of the states 0 to S - 1."""
        return precision.widest(lambda: ops.greedy(self.action_values(np.arange(len(allowed))), allowed))

    def as_function(self) -> Any:
        """Return the map from one observation to the chances of the actions, as a pytree."""
        return jax.tree_util.Partial(_chances, self)

    def checked_for(self, spec: Spec) -> "GreedyPolicy":
        if spec.action_space != Discrete(self.weights.shape[-2]):
            raise ValueError(
                f"The policy has {self.weights.shape[-2]} actions, but the environment takes "
                f"{spec.action_space}. If the log lacked an action, pass num_actions to the solver."
            )
        jax.eval_shape(self._of_one, spaces.zeros(spec.observation_space))
        return self

    def initial_memory(self, n: int) -> Memory:
        return None

    def act(self, key: Key[Array, ""], obs: Obs, *, explore: bool, allowed: Mask, memory: Memory) -> Decision:
        probs = ops.epsilon_greedy(_action_values(self, obs), self.epsilon if explore else 0, allowed)
        return decide(key, probs)

    def _of_one(self, obs: Obs) -> Float[Array, " A"]:
        return _action_values(self, jax.tree.map(lambda part: jnp.asarray(part)[None], obs))[0]


@precision.jit
def _action_values(policy: GreedyPolicy, obs: Obs) -> Float[Array, "n A"]:
    if policy.weights.ndim != 2:
        raise ValueError(
            "This is a batch of policies. Call the function under jax.vmap, "
            "or take one with jax.tree.map(lambda x: x[0], ...)."
        )
    features = policy.basis.vectors(obs)
    if features.size != policy.weights.shape[1]:
        raise ValueError(
            f"The policy has weights for {policy.weights.shape[1]} features, but these observations give "
            f"{features.size}. It must see what the solver saw: pass the solver observations and a basis."
        )
    return features.dot(policy.weights).T


def _chances(policy: GreedyPolicy, obs: Obs) -> Float[Array, " A"]:
    return ops.greedy(policy._of_one(obs))
