"""`simulate`: checking a study, and spreading its runs over the machine."""

import functools
import itertools
import math
import threading
from collections.abc import Sequence
from typing import Any, NamedTuple, cast

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Int

from rljax import placement
from rljax.bandits import inputs
from rljax.bandits.curves import Curves, Measures
from rljax.bandits.dice import Dice
from rljax.bandits.moments import Moments
from rljax.bandits.play import Study, play, start
from rljax.bandits.policies.foreign import as_policy
from rljax.bandits.policy import Policy
from rljax.bandits.problems import Problem
from rljax.config import check_count
from rljax.keys import Seed, as_key

DEFAULT_RUNS = 1000

_LANES = 16  # Of a vector.
_NARROWEST = 64  # LLVM vectorises a loop over fewer runs badly, or not at all.
_WIDEST = 256
_CACHE_BYTES = 2**20  # What a group's state may take of one core's cache.
_RUNS_IN_A_CALL = 4096  # Ctrl-C is heard between calls.
_WORKSPACE = 4  # A step's temporary arrays, as a multiple of the state.
_REPORT_BYTES = 128  # The moments of a report: being gathered, merged, and summarised.


class Plan(NamedTuple):
    """Each thread makes `calls` calls. A call plays `groups` groups of `width` runs, one after another."""

    threads: int
    calls: int
    groups: int
    width: int


def simulate(
    key: Seed,
    policy: Any,
    bandit: Problem,
    steps: int | float,
    runs: int | float | None = None,
    reports: int | float | None = None,
) -> Curves:
    """Play `policy` on `bandit` in many independent runs, and return the mean curves.

    Args:
        key: A random key or an integer seed. With one key, all policies meet the same problems and noise.
        policy: A policy such as `UCB1()`, or anything else with pure `init`, `select` and `update`.
        bandit: A problem such as `Bernoulli(means)`.
        steps: Pulls in each run.
        runs: By default as many as the problem has rows for, or else 1000.
        reports: How many windows of steps to report, as even as can be; by default each step is one.

    A plain call uses every core, and raises if a reward turns out to be one that the policy does not allow.
    Under a JAX transformation the curves are NaN there instead.
    """
    key, policy = as_key(key), as_policy(policy)
    if not isinstance(bandit, Problem):
        raise TypeError(f"bandit must be a problem such as Bernoulli(means), but got {bandit!r:.60}.")
    steps = check_count("steps", steps)
    reports = steps if reports is None else min(check_count("reports", reports), steps)
    bandit = bandit.for_budget(steps)
    runs = _check_runs(runs, bandit)
    policy, bandit = inputs.in_float32((policy, bandit))
    run_bytes = check_suited(policy, bandit)

    plain = not placement.transforming(key, policy, bandit)
    plan = _plan(run_bytes, bandit.sizes()[1], runs, reports, placement.workers() if plain else 1)
    ends = (np.arange(1, reports + 1, dtype=np.int64) * steps // reports).astype(np.int32)
    study = Study(key, policy, bandit, np.uint32(runs), ends, every_step=reports == steps)
    if not plain:
        moments, pulls = _play_nested(
            study, _no_runs(study), np.uint32(0), plan.calls * plan.groups, plan.width
        )
        return _summarise([moments], pulls[:runs], ends)

    curves = _spread(study, plan, runs)
    _check_outcome(policy, curves, steps)
    return curves


def _check_runs(runs: Any, bandit: Problem) -> int:
    rows, _ = bandit.sizes()
    if runs is None:
        return rows or DEFAULT_RUNS
    runs = check_count("runs", runs)
    if rows not in (None, runs):
        raise ValueError(
            f"runs is {runs:,}, but the {type(bandit).__name__} problem has rows for {rows:,}. "
            "Leave runs out, or give the problem one row for each run."
        )
    return runs


def check_suited(policy: Policy, bandit: Problem) -> int:
    """Refuse a policy that cannot play this problem. Return the bytes that the state of one run takes."""
    paid = None if policy.reward_bounds == inputs.FINITE else bandit.reward_range()
    if paid and not inputs.within(np.array(paid), policy.reward_bounds).all():
        raise ValueError(
            f"The policy needs rewards {inputs.describe(policy.reward_bounds)}, but this "
            f"{type(bandit).__name__} problem pays from {paid[0]:g} to {paid[1]:g}. "
            f"{policy.advice_on_rewards()}"
        )
    return _size_of_run(policy, bandit)


def _check_outcome(policy: Policy, curves: Curves, steps: int) -> None:
    if not (unsound := np.isnan(curves.reward)).any():
        return
    when = f"By step {np.asarray(curves.report_steps)[unsound.argmax()]:,}"
    pulls = np.asarray(curves.pulls)
    if (pulls.sum(-1) != steps).any():
        raise ValueError(f"{when}, select gave an arm that is not from 0 to {pulls.shape[-1] - 1}.")
    raise ValueError(
        f"{when}, the problem paid a reward that is not {inputs.describe(policy.reward_bounds)}. "
        f"{policy.advice_on_rewards() or 'Check the function that pays it.'}"
    )


@jax.tree_util.register_static
class _Bytes(int):
    """A size that `jit` remembers with its trace."""


@jax.jit
def _size_of_run(policy: Policy, bandit: Problem) -> _Bytes:
    dice = Dice.of(0, jnp.zeros(1, jnp.uint32))
    group = start(policy, bandit, dice)
    return _Bytes(placement.bytes_in((group.state, bandit.offer(group.kept, dice)[1].context)))


def _plan(size: int, arms: int, runs: int, reports: int, cores: int) -> Plan:
    """Split runs of `size` bytes evenly into groups that suit the machine, or refuse what does not fit."""
    results = 3 * 4 * runs * arms + _REPORT_BYTES * reports * cores
    room = int((placement.memory_budget() - results) // (_WORKSPACE * size))
    if room < 1:
        raise MemoryError(
            f"This simulation needs {(results + _WORKSPACE * size) / 1e9:,.1f} GB, but "
            f"{placement.memory_budget() / 1e9:,.1f} GB can be used here. Lower reports (now {reports:,}), "
            f"runs ({runs:,}), or the number of arms ({arms:,}) or features."
        )
    threads = min(cores, room, runs)
    share = math.ceil(runs / threads)
    if placement.on_cpu():
        width = _cpu_width(share, size, room // threads)
    else:
        width = math.ceil(share / math.ceil(share / room))
    calls = math.ceil(share / max(width, _RUNS_IN_A_CALL))
    return Plan(threads, calls, math.ceil(share / (calls * width)), width)


def _cpu_width(runs: int, size: int, room: int) -> int:
    """Choose how many of one core's runs, of `size` bytes each, to play side by side."""
    widest = min(_WIDEST, _CACHE_BYTES // size, room) // _LANES * _LANES
    # A run that plays alone has its vectors along the arms. The larger it is, the better that works.
    if widest < _NARROWEST or runs < min(8 + size // 128, 48):
        return 1
    return max(_NARROWEST, _LANES * math.ceil(runs / math.ceil(runs / widest) / _LANES))


def _play_groups(
    study: Study, so_far: Moments, first: Int[Array, ""], groups: int, width: int
) -> tuple[Moments, Int[Array, "runs arms"]]:
    """Play the runs from number `first` on, and pool their moments with those `so_far`."""

    def one(so_far: Moments, numbers: Array) -> tuple[Moments, Array]:
        moments, pulls = play(study, Dice.of(study.key, numbers))
        return so_far.merged(moments), pulls

    numbers = first + jnp.arange(groups * width, dtype=jnp.uint32).reshape(groups, width)
    moments, pulls = jax.lax.scan(one, so_far, numbers)
    return moments, pulls.reshape(groups * width, -1)


_play_nested = jax.jit(_play_groups, static_argnums=(3, 4))
_play_outermost = jax.jit(_play_groups, static_argnums=(3, 4), compiler_options=placement.GROUP_OPTIONS)


def _no_runs(study: Study) -> Moments:
    blank = np.zeros((len(Measures._fields), len(study.ends)), np.float32)
    return Moments(*cast(Any, (np.float32(0), blank, blank)))


@jax.jit
def _summarise(
    parts: Sequence[Moments], pulls: Int[Array, "runs arms"], ends: Int[Array, " reports"]
) -> Curves:
    moments = functools.reduce(Moments.merged, parts)
    reward, optimal, regret = moments.mean
    return Curves(reward, optimal, regret, Measures(*moments.stderr()), pulls, ends)


def _spread(study: Study, plan: Plan, runs: int) -> Curves:
    """Give each thread a stretch of the runs."""

    def work(firsts: range, stop: threading.Event) -> tuple[Moments, list[np.ndarray]]:
        moments, pulls = _no_runs(study), []
        for first in firsts:
            if not stop.is_set():
                moments, counts = _play_outermost(study, moments, np.uint32(first), plan.groups, plan.width)
                pulls.append(np.asarray(counts))
        return moments, pulls

    firsts = range(0, runs, plan.groups * plan.width)
    if len(firsts) == 1:
        done = [work(firsts, threading.Event())]
    else:
        study = study.replace(problem=jax.device_put(study.problem))  # Once, and not for each call.
        stretches = [firsts[i : i + plan.calls] for i in range(0, len(firsts), plan.calls)]
        done = placement.run_groups(work, stretches, plan.threads)
    moments, pulls = zip(*done, strict=True)
    return _summarise(moments, np.concatenate(list(itertools.chain(*pulls)))[:runs], study.ends)
