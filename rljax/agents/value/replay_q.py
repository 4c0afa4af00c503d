"""The settings and the acting that DQN and IQN have in common."""

from jaxtyping import Array, Float, Key

from rljax.agents.off_policy import OffPolicy, ReplayState
from rljax.agents.value import acting
from rljax.clock import Time
from rljax.config import check_switch, static
from rljax.ops.arrays import masked
from rljax.schedules import Linear, Rate, rate, value_at
from rljax.types import Decision, Mask, Memory, Metrics, Obs, Transition


class ReplayQ(OffPolicy, kw_only=True):
    """Acts ε-greedily on action values that it learns from replay."""

    epsilon: Rate = rate(Linear(1.0, 0.05, 50_000), high=1)
    """Chance of a uniformly random action while exploring."""
    double: bool = static(False, check_switch)
    """Whether the online network chooses the next action, for the target network to value."""
    dueling: bool = static(False, check_switch)
    """Whether the head adds the state's value to each action's advantage."""

    def action_values(self, state: ReplayState, obs: Obs) -> Float[Array, "*batch actions"]:
        raise NotImplementedError

    def values(self, state: ReplayState, obs: Obs, allowed: Mask = None) -> Float[Array, "*batch"]:
        return masked(self.action_values(state, obs), allowed).max(-1)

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
        q = self.action_values(state, obs)
        return acting.decide(q, key, self.epsilon if explore else 0, clock, allowed)

    def learn(
        self,
        state: ReplayState,
        key: Key[Array, ""],
        block: Transition,
        clock: Time,
        *,
        memory: Memory = None,
    ) -> tuple[ReplayState, Metrics]:
        state, metrics = super().learn(state, key, block, clock)
        return state, metrics | {"epsilon": value_at(self.epsilon, clock)}
