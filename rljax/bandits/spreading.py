"""Fitting a study's runs to the machine: groups that stay in cache, and a thread for each core."""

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
from rljax.bandits.curves import Curves, Measures
from rljax.bandits.dice import Dice
from rljax.bandits.moments import Moments
from rljax.bandits.play import Study, play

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


def plan(size: int, arms: int, runs: int, reports: int, cores: int) -> Plan:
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
def _summarise(parts: Sequence[Moments], pulls: Array, ends: Array) -> Curves:
    moments = functools.reduce(Moments.merged, parts)
    reward, optimal, regret = moments.mean
    return Curves(reward, optimal, regret, Measures(*moments.stderr()), pulls, ends)


def in_one_program(study: Study, plan: Plan, runs: int) -> Curves:
    """Play every group in turn, as part of the caller's own program."""
    moments, pulls = _play_nested(study, _no_runs(study), np.uint32(0), plan.calls * plan.groups, plan.width)
    return _summarise([moments], pulls[:runs], study.ends)


def over_threads(study: Study, plan: Plan, runs: int) -> Curves:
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
