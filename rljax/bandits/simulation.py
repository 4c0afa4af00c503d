"""`simulate`, and its checks."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from rljax import placement
from rljax.bandits import inputs, spreading
from rljax.bandits.curves import Curves
from rljax.bandits.dice import Dice
from rljax.bandits.play import Study, start
from rljax.bandits.policies.foreign import as_policy
from rljax.bandits.policy import Policy
from rljax.bandits.problem import Problem
from rljax.config import check_count, in_float32
from rljax.keys import Seed, as_key

DEFAULT_RUNS = 1000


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
    policy, bandit = in_float32((policy, bandit))
    run_bytes = check_suited(policy, bandit)

    traced = placement.transforming()
    plan = spreading.plan(
        run_bytes, bandit.sizes()[1], runs, reports, cores=1 if traced else placement.workers()
    )
    ends = (np.arange(1, reports + 1, dtype=np.int64) * steps // reports).astype(np.int32)
    study = Study(key, policy, bandit, np.uint32(runs), ends, every_step=reports == steps)
    if traced:
        return spreading.in_one_program(study, plan, runs)
    curves = spreading.over_threads(study, plan, runs)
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
