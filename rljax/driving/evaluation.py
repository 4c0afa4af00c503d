"""Scoring a fixed policy on a simulator."""

from collections.abc import Callable
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Int, Key

from rljax.clock import Clock
from rljax.driving.blocks import transition_of
from rljax.driving.calls import on_leaves, seeds_of
from rljax.envs import Hosted, Situation
from rljax.keys import fast_key, key_at, split
from rljax.loop import Episodes, rollout
from rljax.loop.subject import AnyPolicy
from rljax.simulators.protocol import Simulator, View
from rljax.types import Decision, Memory, Spec, Transition

_MOST_COPIES = 32


def play(
    key: Key[Array, ""],
    policy: AnyPolicy,
    env: Hosted,
    episodes: int,
    explore: bool,
    max_steps: int,
    watch: Callable[[Simulator, View], None] | None = None,
) -> Episodes:
    """Play in rounds of one episode for each copy, so that short ones count no more than long ones."""
    rounds = -(-episodes // (env.copies or _MOST_COPIES))
    n, played = env.copies or -(-episodes // rounds), list[Episodes]()
    with env.opened(n) as simulator:
        for round_key in split(fast_key(key), rounds):
            reset_key, play_key = split(round_key, 2)
            leaves, structure = jax.tree.flatten(jax.device_put((policy, play_key)))
            act = on_leaves(_count_and_act, structure, spec=env.spec, explore=explore)
            view, first = simulator.reset(seeds_of(reset_key, n)), np.zeros(n, bool)
            so_far = Episodes.unplayed(n)
            so_far = so_far._replace(cut_short=jnp.arange(n) < episodes - n * len(played))
            so_far, decision = act(leaves, so_far, None, view, policy.initial_memory(n), np.int32(0))
            for time in range(1, max_steps + 1):
                if not (playing := np.asarray(so_far.cut_short)).any():
                    break
                if watch:
                    watch(simulator, view)
                step = simulator.step(np.asarray(decision.action), playing)
                last, view = transition_of(view, first, decision, step), step.view
                so_far, decision = act(leaves, so_far, last, view, decision.memory, np.int32(time))
            played.append(so_far)
    each = jax.tree.map(lambda *parts: np.hstack(parts), *played)
    returns, lengths, cut_short = (jnp.asarray(x[:episodes]) for x in each[:3])
    return Episodes(returns, lengths, cut_short, jax.tree.map(jnp.any, each.faults))


def _count_and_act(
    player: tuple[AnyPolicy, Key[Array, ""]],
    so_far: Episodes,
    last: Transition | None,
    view: View,
    memory: Memory,
    time: Int[Array, ""],
    *,
    spec: Spec,
    explore: bool,
) -> tuple[Episodes, Decision]:
    (policy, key), streams = player, rollout.Streams(Situation(None, *view), memory, so_far.cut_short)
    key = jax.random.fold_in(key_at(key, Clock.at(time)), 0)
    decision = rollout.decide(streams, key, partial(policy.act, explore=explore), spec)
    return so_far if last is None else so_far.after(last, spec), decision
