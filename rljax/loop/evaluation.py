"""Scoring a fixed policy."""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, Key

from rljax import kernels
from rljax.clock import Clock
from rljax.config import check_count, check_switch
from rljax.envs import Env
from rljax.envs.protocol import strongly_typed
from rljax.faults import Faults
from rljax.keys import Seed, as_key, fast_key, key_at, split
from rljax.loop import rollout, subject
from rljax.loop.subject import AnyPolicy
from rljax.types import Spec, Transition

DEFAULT_MAX_STEPS = 10_000


class Episodes(NamedTuple):
    returns: Float[Array, " episodes"]
    """Undiscounted."""
    lengths: Int[Array, " episodes"]
    cut_short: Bool[Array, " episodes"]
    """The episode was still going at `max_steps`. The environment's own time-out is a proper end."""
    faults: Faults

    @staticmethod
    def unplayed(n: int) -> "Episodes":
        faults = strongly_typed(Faults())
        return Episodes(jnp.zeros(n, jnp.float32), jnp.zeros(n, jnp.int32), jnp.ones(n, bool), faults)

    def after(self, step: Transition, spec: Spec) -> "Episodes":
        """Add one step to each episode that is still going."""
        faults, step = self.faults | rollout.find_faults(step, spec), rollout.by_env(step, spec)
        returns = self.returns + jnp.where(self.cut_short, step.reward, 0)
        return Episodes(returns, self.lengths + self.cut_short, self.cut_short & ~step.ended, faults)


def evaluate(
    key: Seed,
    policy: Any,
    env: Any = None,
    *,
    episodes: int = 100,
    explore: bool = False,
    max_steps: int | None = None,
) -> Episodes:
    """Play one episode in each of `episodes` environments, so that short ones count no more than long ones.

    Args:
        key: A random key or an integer seed.
        policy: A run, a run's `policy`, a function `(key, obs) -> action` for one observation, "random",
            LSPI's result, or a planner's solution or table: actions [S] or probabilities [S, A].
        env: Anything that `rljax.envs.make` takes; by default the run's own.
        episodes: How many to play.
        explore: Whether to act as in training, rather than greedily.
        max_steps: Where to cut an episode short: by default 10,000 steps, or the time limit if longer.
    """
    key, (policy, env) = as_key(key), subject.resolve(policy, env)
    episodes, max_steps = check_count("episodes", episodes), longest_episode(max_steps, env.spec)
    played = _play(key, policy, env, max_steps, episodes, check_switch("explore", explore))
    played.faults.report(played)
    return played


def longest_episode(max_steps: Any, spec: Spec) -> int:
    usual = max(spec.time_limit or 0, DEFAULT_MAX_STEPS)
    return usual if max_steps is None else check_count("max_steps", max_steps)


@partial(jax.jit, static_argnames=("n", "explore"))
def _play(
    key: Key[Array, ""], policy: AnyPolicy, env: Env, max_steps: int, n: int, explore: bool
) -> Episodes:
    reset_key, play_key = split(fast_key(key), 2)
    act, memory = partial(policy.act, explore=explore), policy.initial_memory(n * env.spec.players)

    def step(carry: tuple[Array, rollout.Streams, Episodes]) -> tuple[Array, rollout.Streams, Episodes]:
        time, streams, played = carry
        keys = rollout.step_keys(key_at(play_key, Clock.at(time)), n)
        streams, transition = rollout.step(streams, keys, env, act, memory)
        return time + 1, streams, played.after(transition, env.spec)

    def unfinished(carry: tuple[Array, rollout.Streams, Episodes]) -> Bool[Array, ""]:
        return (carry[0] < max_steps) & carry[2].cut_short.any()

    carry = jnp.int32(0), rollout.reset(reset_key, env, n, memory), Episodes.unplayed(n)
    return kernels.run_by_run(lambda: jax.lax.while_loop(unfinished, step, carry)[2])
