"""The compiled part of a simulation: a group of runs, side by side, from the first step to the last."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jaxtyping import Array, ArrayLike, Int, Key

from rljax.bandits import axis, inputs
from rljax.bandits.curves import Measures
from rljax.bandits.dice import Dice
from rljax.bandits.moments import Moments
from rljax.bandits.policy import Policy, Pull, State
from rljax.bandits.problem import Problem
from rljax.kernels import in_one_kernel, stored
from rljax.ops.statistics import Tally

# Each purpose has a stream of its own, so with one key every policy meets the same problems and noise.
_DEALING, _OFFERING, _CHOOSING, _PAYING = range(4)


class Study(struct.PyTreeNode):
    """What `simulate` was asked for."""

    key: Key[Array, ""]
    policy: Policy
    problem: Problem
    runs: Int[ArrayLike, ""]
    ends: Int[Array | np.ndarray, " reports"]
    """The steps taken by the end of each report."""
    every_step: bool = struct.field(pytree_node=False)
    """Whether each report is of one step."""


class Group(NamedTuple):
    """Runs in progress. Their axis is the last, along which the processor's vectors lie."""

    state: State
    kept: Any
    """The problem's own state."""


def start(policy: Policy, problem: Problem, dice: Dice) -> Group:
    kept = problem.start(dice.fork(_DEALING))
    context = problem.offer(kept, dice)[1].context
    state, _ = policy.fitted(policy.init(problem.sizes()[1]), None if context is None else context[..., 0])
    counts, means, model = jax.tree.map(
        lambda leaf: jnp.broadcast_to(leaf[..., None], (*leaf.shape, len(dice.run))),
        (state.counts, state.means, state.model),
    )
    return Group(state.replace(counts=counts, means=means, model=model), kept)


def step(policy: Policy, problem: Problem, group: Group, dice: Dice) -> tuple[Group, Measures]:
    """Pull an arm in every run. An arm or a reward that is not allowed is measured as NaN."""
    kept, offer = problem.offer(group.kept, dice.fork(_OFFERING))
    arm = policy.choose(group.state, dice.fork(_CHOOSING), offer.context)
    on_offer = jnp.clip(arm, 0, len(offer.means) - 1)
    mean = jnp.broadcast_to(axis.read(offer.means, on_offer), arm.shape)
    reward = stored(problem.pay(offer, on_offer, mean, dice.fork(_PAYING)))
    state = policy.learn(group.state, Pull(arm, reward, offer.context))

    sound = (arm == on_offer) & inputs.within(reward, policy.reward_bounds)
    gap = jnp.where(sound, offer.best - mean, jnp.nan)
    optimal = jnp.where(jnp.isnan(gap), jnp.nan, gap <= 0).astype(jnp.float32)
    return Group(state, kept), Measures(jnp.where(sound, reward, jnp.nan), optimal, gap)


def play(study: Study, dice: Dice) -> tuple[Moments, Int[Array, "width arms"]]:
    """Return the moments [measures, reports] and the pulls. Runs from `study.runs` up are padding."""
    policy, problem, counted = study.policy, study.problem, dice.run < study.runs
    group = start(policy, problem, dice)
    size, nothing = counted.sum(dtype=jnp.float32), Tally.full(counted.shape)

    def add_step(time: Array, carry: tuple[Group, Measures]) -> tuple[Group, Measures]:
        group, measures = step(policy, problem, carry[0], dice.at(time))
        return group, Measures(*map(Tally.add, carry[1], measures))

    def report(carry: tuple[Group, Tally, Array], end: Any) -> tuple[Any, Any]:
        group, regret, begin = carry
        blank = group, Measures(nothing, nothing, regret)
        if study.every_step:
            group, totals = add_step(begin, blank)
        else:
            group, totals = jax.lax.fori_loop(begin, end, add_step, blank)
        steps = 1 if study.every_step else (end - begin).astype(jnp.float32)
        values = stored((totals.reward.sums / steps, totals.optimal.sums / steps, totals.regret.sums))
        return (group, totals.regret, end), [Moments.of(value, counted, size)[1:] for value in values]

    def loop() -> tuple[Any, Array]:
        (last, *_), moments = jax.lax.scan(report, (group, nothing, jnp.int32(0)), study.ends)
        return moments, last.state.counts

    moments, counts = in_one_kernel(loop)
    return Moments(size, *map(jnp.stack, zip(*moments, strict=True))), counts.T
