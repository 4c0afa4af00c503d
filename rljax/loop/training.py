"""Training a run, and training it further."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Int, Key

from rljax import envs, placement
from rljax.agents.protocol import Agent, State, block_size
from rljax.clock import Clock
from rljax.config import is_traced
from rljax.keys import Seed, as_key
from rljax.loop import budget
from rljax.loop.metrics import Measure
from rljax.loop.policy import check_single
from rljax.loop.run import Run, Window, advance, check_fits, checked, start


def train(
    key: Seed,
    agent: Agent,
    env: Any,
    steps: int | float,
    *,
    reports: int = budget.DEFAULT_REPORTS,
    state: State = None,
    measure: Measure | None = None,
    by_episode: int | None = None,
) -> Run:
    """Train `agent` on `env`. For many seeds, vmap this over keys or call `sweep`.

    Args:
        key: A random key or an integer seed.
        agent: Any agent, such as `rljax.agents.DQN()`.
        env: Anything that `rljax.envs.make` takes.
        steps: The budget of environment steps. The run takes as many whole blocks of
            `num_envs * unroll` steps as fit, and `run.steps` says how many steps that was.
        reports: How many windows to report metrics for; fewer if there are fewer blocks.
        state: An earlier agent state to start from. The clock, and so every schedule, starts at 0.
        measure: `measure(state, transition) -> dict` adds metrics. It sees one transition, and the
            agent's state after the block; each value is averaged over the window's transitions.
        by_episode: Also record this many first episodes one by one, in `run.by_episode`. There a bare
            value from `measure` is that of the episode's last step; a `Mean` or `Count` covers all of it.

    A plain call raises `FaultError` on misuse that shows only at run time, and warns of divergence.
    Under a JAX transformation, look at `run.faults`.
    """
    key, windows = as_key(key), budget.windows(steps, block_size(agent), reports)
    run = _train(key, agent, envs.make(env), state, windows, measure, budget.episodes(by_episode))
    run.faults.report(run)
    return run


def resume(run: Run, steps: int | float, *, reports: int = budget.DEFAULT_REPORTS) -> Run:
    """Train for `steps` more, exactly as if the run had never stopped. `run` itself stays usable."""
    if not isinstance(run, Run):
        raise TypeError(f"resume takes the Run that train returned, but got {type(run).__name__}.")
    check_single(run.clock)
    windows = budget.windows(steps, block_size(run.agent), reports)
    run = run.replace(metrics={}, report_clocks=None)
    run = _resume_traced(run, windows) if is_traced(run.clock) else _resume(run, windows)
    run.faults.report(run)
    return run


@partial(placement.jit, static_argnames=("measure", "by_episode"))
def _train(
    key: Key[Array, ""],
    agent: Agent,
    env: envs.Env,
    state: State,
    windows: Int[Array, " reports"],
    measure: Measure | None,
    by_episode: int | None,
) -> Run:
    run = start(key, agent, env, state, measure, by_episode)
    check_fits(run, placement.memory_budget(), agent, env)
    return _resume(run, windows)


@placement.jit
def _resume(run: Run, windows: Int[Array, " reports"]) -> Run:
    def window(run: Run, blocks: Int[Array, ""]) -> tuple[Run, Any]:
        run, report = advance(run, Window.blank(run), blocks)
        return run, (report.totals, run.clock)

    run, (totals, clocks) = jax.lax.scan(window, run, windows)
    return checked(run).replace(metrics=totals.report(), report_clocks=clocks)


def _resume_traced(run: Run, windows: Int[np.ndarray, " reports"]) -> Run:
    """Give vmapped runs one unbatched clock if theirs agree, so that a `cond` on it stays a `cond`."""
    clock, agree = _common_clock(run.clock)
    if is_traced(agree):
        return jax.lax.cond(
            agree, lambda: _resume(run.replace(clock=clock), windows), lambda: _resume(run, windows)
        )
    return _resume(run.replace(clock=clock) if agree else run, windows)


@jax.custom_batching.custom_vmap
def _common_clock(clock: Clock) -> tuple[Clock, Bool[Array, ""]]:
    return clock, jnp.bool(True)


@_common_clock.def_vmap
def _first_of_batch(size: int, batched: list[Clock], clocks: Clock) -> tuple[Any, Any]:
    words = [word if is_batched else word[None] for word, is_batched in zip(clocks, batched[0], strict=True)]
    # An outer vmap may batch the first clock, and whether the others match it, once more.
    first, agree = _common_clock(Clock(*(word[0] for word in words)))
    matched, same = _common_clock(Clock(*((word != word[0]).any().astype(jnp.uint32) for word in words)))
    return (first, agree & same & (matched.high + matched.low == 0)), jax.tree.map(
        lambda _: False, (first, agree)
    )
