"""REINFORCE (Williams 1992), summed forwards in time as in GPOMDP (Baxter & Bartlett 2001).

An update averages one whole episode from each environment: the first that starts under the current
policy. Waiting for all of them is what keeps short episodes from counting more than long ones.

Episodes are never stored. The gradient Σ_t weight_t ∇f_t has weights that are sums of later rewards,
so each block adds its own steps' terms, and credits its rewards to the earlier steps through a trace
of their ∇f_t. Every block then costs the same, which matters under vmap: there, an update that waits
for its episodes would be computed at every block for every seed.
"""

from typing import Any, Literal

import jax
import jax.numpy as jnp
import optax
from flax import struct
from jaxtyping import Array, Bool, Float, Int, Key

from rljax import ops
from rljax.agents import descent
from rljax.agents.normaliser import Normaliser
from rljax.agents.policy import actor_critic
from rljax.agents.settings import DeepSettings
from rljax.clock import Time
from rljax.config import choice, count
from rljax.faults import Faults
from rljax.networks import PolicyNetwork, ValueNetwork
from rljax.networks.network import Params
from rljax.types import Count, Decision, Mask, Mean, Memory, Metrics, Obs, Spec, Transition


class Episode(struct.PyTreeNode):
    """What one environment has gathered towards the next update."""

    steps: Int[Array, ""]
    complete: Bool[Array, ""]
    discounted_return: Float[Array, ""]
    trace: Params
    """Σ γ^(now - t) ∇f_t over the steps so far."""
    gradient: Params


class REINFORCEState(struct.PyTreeNode):
    params: Params
    opt_state: optax.OptState
    episodes: Episode
    """One for each environment."""
    normaliser: Normaliser
    next_normaliser: Normaliser
    """What `normaliser` becomes at the next update. Until then the policy must stand still."""
    actor: PolicyNetwork = struct.field(pytree_node=False)
    critic: ValueNetwork | None = struct.field(pytree_node=False)


class REINFORCE(DeepSettings, kw_only=True):
    """The Monte Carlo policy gradient on whole episodes, for discrete and continuous actions.

    It ascends Σ_t weight_t ∇log π(a_t|s_t), an unbiased estimate of the discounted return's gradient.
    """

    estimator: Literal["baseline", "reward_to_go", "plain"] = choice("baseline", "reward_to_go", "plain")
    """The weight: γ^t (G_t - V(s_t)) with a learnt V, γ^t G_t, or the whole episode's return."""
    learning_rate = 5e-3
    max_episode_steps: int | None = count(None)
    """Longest episode to wait for before reporting a fault; by default the environment's time limit."""
    num_envs: int = count(8)
    """Environments that step side by side, and so episodes in one update."""
    unroll: int = count(32)
    """Steps that each environment takes between looks at whether the episodes are complete."""

    def init(self, key: Key[Array, ""], spec: Spec) -> REINFORCEState:
        if self.max_episode_steps is None and spec.time_limit is None:
            raise ValueError(
                "REINFORCE waits for whole episodes, and this environment has no fixed time limit. "
                "Set max_episode_steps to the length of the longest episode."
            )
        params, actor, critic = actor_critic.build(
            key, spec, self.network, with_critic=self.estimator == "baseline"
        )
        blank = Episode(jnp.int32(0), jnp.bool(False), jnp.float32(0), params, params)
        episodes = jax.tree.map(lambda x: jnp.zeros((self.num_envs * spec.players, *x.shape), x.dtype), blank)
        normaliser = Normaliser.of(self, spec)
        return REINFORCEState(
            params, descent.init(self, params), episodes, normaliser, normaliser, actor, critic
        )

    def for_acting(self, state: REINFORCEState) -> REINFORCEState:
        return state.replace(opt_state=None, episodes=None, next_normaliser=None)

    def distribution(
        self, state: REINFORCEState, obs: Obs, allowed: Mask = None
    ) -> ops.Categorical | ops.Gaussian:
        return state.actor.run(state.params["actor"], state.normaliser.obs(obs), allowed)

    def values(self, state: REINFORCEState, obs: Obs) -> Float[Array, "*batch"]:
        if state.critic is None:
            raise ValueError(f"The {self.estimator!r} estimator learns no values. Use estimator='baseline'.")
        value = state.critic.run(state.params["critic"], state.normaliser.obs(obs))
        return state.normaliser.reward_scale * value

    def act(
        self,
        state: REINFORCEState,
        key: Key[Array, ""],
        obs: Obs,
        clock: Time,
        *,
        explore: bool = True,
        allowed: Mask = None,
        memory: Memory = None,
    ) -> Decision:
        return actor_critic.decide(self.distribution(state, obs, allowed), key, explore)

    def learn(
        self,
        state: REINFORCEState,
        key: Key[Array, ""],
        block: Transition,
        clock: Time,
        *,
        memory: Memory = None,
    ) -> tuple[REINFORCEState, Metrics]:
        # Start afresh after an update, or if the environments were reset under unfinished episodes.
        underway = (state.episodes.steps > 0) & ~state.episodes.complete
        stale = state.episodes.complete.all() | (underway & block.first[0]).any()
        episodes = jax.tree.map(lambda x: jnp.where(stale, jnp.zeros_like(x), x), state.episodes)
        episodes = jax.vmap(self._follow, in_axes=(None, 0, 1))(state, episodes, block)

        ready = episodes.complete.all()
        latest = state.next_normaliser.add_obs(block).add_rewards(block, self.gamma)
        grads = jax.tree.map(lambda gradient: -gradient.mean(0) / latest.reward_scale, episodes.gradient)
        updated = *descent.step(self, state.params, state.opt_state, grads, clock), latest
        kept = state.params, state.opt_state, state.normaliser
        params, opt_state, normaliser = optax.tree.where(ready, updated, kept)
        state = state.replace(params=params, opt_state=opt_state, normaliser=normaliser)

        limit: Any = self.max_episode_steps or state.actor.spec.time_limit
        metrics: Metrics = {
            "updates": Count(ready),
            "steps_used": Mean(jnp.where(ready, episodes.steps.sum(), 0), block.reward.size),
            "faults": Faults(episode_overflow=(episodes.steps > limit).any()),
        }
        return state.replace(episodes=episodes, next_normaliser=latest), metrics

    def _follow(self, state: REINFORCEState, episode: Episode, steps: Transition) -> Episode:
        """Add one environment's steps [unroll] to its episode."""
        started = (episode.steps > 0) | (jnp.cumsum(steps.first) > 0)
        ends = started & steps.ended
        counted = started & ~episode.complete & (jnp.cumsum(ends) == ends)
        t = jnp.where(counted, episode.steps + jnp.cumsum(counted, dtype=jnp.int32) - 1, 0)
        length = episode.steps + counted.sum(dtype=jnp.int32)
        gamma = jnp.asarray(self.gamma, jnp.float32)

        def f(params: Params) -> tuple[Array, Array]:
            """Return log π(a_t|s_t) and V(s_t). Weighted by G_t - V(s_t), ∇V fits V to the returns."""
            now = state.replace(params=params)
            log_prob = self.distribution(now, steps.obs, steps.allowed).log_prob(steps.action)
            return log_prob, self.values(now, steps.obs) if state.critic else jnp.zeros_like(log_prob)

        (_, value), weighted_gradient = jax.vjp(f, state.params)
        next_value = self.values(state, steps.next_obs) if state.critic else value
        # G_t - V(s_t) as far as this block can see; the trace will bring the rest.
        advantage = ops.gae(
            steps.reward, value, next_value, steps.terminated, steps.truncated, gamma=gamma, lam=1
        )
        advantage = jnp.where(counted, advantage, 0)

        earned = jnp.where(counted, gamma**t * steps.reward, 0)
        past = episode.discounted_return + jnp.cumsum(earned) - earned
        weight = gamma**t * advantage + jnp.where(counted & (self.estimator == "plain"), past, 0)
        unit = state.normaliser.reward_scale  # The critic's network gives V / unit.
        (own_terms,) = weighted_gradient((weight, advantage / unit))
        (new_trace,) = weighted_gradient((counted * gamma**length, counted * gamma ** (length - t) / unit))
        decay = gamma ** (length - episode.steps)
        return Episode(
            steps=length,
            complete=episode.complete | ends.any(),
            discounted_return=episode.discounted_return + earned.sum(),
            trace=jax.tree.map(lambda old, new: decay * old + new, episode.trace, new_trace),
            gradient=jax.tree.map(
                lambda old, trace, own: old + advantage[0] * trace + own,
                episode.gradient,
                episode.trace,
                own_terms,
            ),
        )
