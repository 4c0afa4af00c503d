"""What a solver sees of a model: backups, the best actions, and the Markov chain of a policy."""

from typing import Any

import jax
import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, Bool, Float, Int

from rljax.dp.transitions import Transitions

Values = Float[Array, " S"]
ActionValues = Float[Array, "A S"]
Scalar = Float[Array, ""]


class Chain(struct.PyTreeNode):
    """The Markov reward process of one policy."""

    transitions: Transitions
    rewards: Values
    ending: Values
    gamma: Scalar
    source: Int[Array, " S"] | None = None
    """The state whose transitions each state uses, if not its own."""

    def discount(self, values: Values) -> Values:
        """γ P V."""
        later = self.gamma * self.transitions.expect(values)[0]
        return later if self.source is None else later[self.source]

    def back_up(self, values: Values) -> Values:
        return self.rewards + self.discount(values)


class Dynamics(struct.PyTreeNode):
    transitions: Transitions
    """The chances of the transitions that do not end the episode."""
    rewards: ActionValues
    """Expected rewards, and minus infinity where an action is masked."""
    ending: ActionValues | None
    """The chance that the episode ends, in a model that has termination."""
    gamma: Scalar
    terms: Scalar
    """The most terms in one pair's sum. With `cancelled`, it bounds rounding."""
    cancelled: Scalar
    """The most that gains and losses cancel within one expected reward."""

    @property
    def allowed(self) -> Bool[Array, "A S"]:
        return self.rewards != -jnp.inf

    @property
    def end_chance(self) -> ActionValues:
        return jnp.zeros_like(self.rewards) if self.ending is None else self.ending

    def action_values(self, values: Values) -> ActionValues:
        """R + γ P V."""
        return self.rewards + self.gamma * self.transitions.expect(values)

    def best(self, q: ActionValues, turn: Any = 0) -> tuple[Values, Any]:
        """Return each state's best value and the choice that earns it. Ties go to action `turn` onwards."""
        rank = (jnp.arange(len(q), dtype=jnp.int32) - turn) % len(q)

        def better(one: tuple[Array, Array], other: tuple[Array, Array]) -> tuple[Array, Array]:
            wins = (one[0] > other[0]) | ((one[0] == other[0]) & (one[1] < other[1]))
            return jnp.maximum(one[0], other[0]), jnp.where(wins, one[1], other[1])

        worst = jnp.array(-jnp.inf, q.dtype), jnp.int32(len(q))
        values, rank = jax.lax.reduce((q, jnp.broadcast_to(rank[:, None], q.shape)), worst, better, (0,))
        return values, (rank + turn) % len(q)

    def choice(self, action: Int[Array, " S"]) -> Any:
        """Put plain actions in the form that `best` gives and `follow` takes."""
        return action

    def policy(self, choice: Any) -> Array:
        """Put a choice in the form that users get."""
        return choice

    def follow(self, choice: Any) -> Chain:
        ending = jnp.zeros(len(choice), self.rewards.dtype)
        if self.ending is not None:
            ending = pick(self.ending, choice)
        return Chain(self.transitions.follow(choice), pick(self.rewards, choice), ending, self.gamma)

    def under(self, policy: Int[Array, " S"] | Float[Array, "A S"]) -> "Dynamics":
        """Return the model with one action, which is to follow `policy`."""
        if policy.ndim == 1:
            rewards, ending = jax.tree.map(lambda x: pick(x, policy)[None], (self.rewards, self.ending))
            transitions = self.transitions.follow(policy)
            return Dynamics(transitions, rewards, ending, self.gamma, self.terms, self.cancelled)
        transitions, rewards = self.transitions.mix(policy), average(self.rewards, policy)
        successors = transitions.by_pair("sum", transitions.weights > 0).max()
        return Dynamics(
            transitions,
            rewards[None],
            None if self.ending is None else average(self.ending, policy)[None],
            self.gamma,
            terms=self.terms + successors + len(policy),
            cancelled=self.cancelled + jnp.max(average(abs(self.rewards), policy) - abs(rewards)),
        )

    def rounding(self, size: Scalar, change: Scalar) -> Scalar:
        """Bound the rounding, inputs included, of a backup that moves values of `size` by `change`.

        Only actions near the best matter, and their rewards are at most |TV| + |V|. So a huge penalty
        on an action that is never taken costs no accuracy.
        """
        info = jnp.finfo(size.dtype)
        return (self.terms + 3) * (info.eps * (3 * size + change + self.cancelled) + info.tiny)


def largest(numbers: Array) -> Scalar:
    """max |x|, from the two reductions that a span needs anyway."""
    return jnp.maximum(numbers.max(), -numbers.min())


def pick(numbers: Float[Array, "A S"], action: Int[Array, " S"]) -> Values:
    return jnp.take_along_axis(numbers, action[None], 0, mode="clip")[0]


def average(numbers: Float[Array, "A S"], policy: Float[Array, "A S"]) -> Values:
    """Weigh by a policy's chances. A masked action has none, and its minus infinity must not count."""
    return (policy * jnp.where(jnp.isinf(numbers) & (policy == 0), 0, numbers)).sum(0)
