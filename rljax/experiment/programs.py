"""The three compiled programs that take a group of seeds from start to score."""

import math
import threading
from collections.abc import Callable
from concurrent.futures import Executor
from functools import partial
from typing import NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int, Key, UInt32

from rljax import placement
from rljax.agents.protocol import Agent, State, block_size, for_acting
from rljax.clock import Clock
from rljax.envs import Env
from rljax.faults import Faults
from rljax.keys import drawing
from rljax.loop import Run, evaluate
from rljax.loop.metrics import Measure, Totals
from rljax.loop.run import advance, checked, start

Score = Callable[[Key[Array, ""], Run], Float[Array, ""]]

T = TypeVar("T")

_LEAST_CALLS = 50
_BRIEF_STEPS, _FEW_SEEDS = 256, 8
_EVALUATION_STREAM = np.uint32(2**32 - 1)  # Folding in i equals the i-th split, which training uses.


class Shared(NamedTuple):
    """The parts of a run that all seeds have in common. They stay unbatched."""

    agent: Agent
    env: Env
    clock: Clock


class Final(NamedTuple):
    """What is kept of each seed."""

    score: Float[Array, " seeds"]
    cut_short: Int[Array, " seeds"]
    faults: Faults
    acting_state: State
    episodes: Totals | None


class Recording(NamedTuple):
    """What each run writes down beyond the usual. It is static."""

    measure: Measure | None
    by_episode: int | None


def outline(shared: Shared, recording: Recording) -> Run:
    """Return the shapes of one run, without making it."""
    return start.eval_shape(jax.eval_shape(jax.random.key, 0), shared.agent, shared.env, None, *recording)


def _own_part(run: Run) -> Run:
    return run.replace(**dict.fromkeys(Shared._fields))


@partial(jax.jit, static_argnames="recording")
def _start(seeds: UInt32[Array, " seeds"], shared: Shared, recording: Recording) -> Run:
    def one(seed: Array) -> Run:
        return _own_part(start(jax.random.key(seed), shared.agent, shared.env, None, *recording))

    return jax.vmap(one)(seeds)


@partial(jax.jit, donate_argnames="runs", compiler_options=placement.GROUP_OPTIONS)
def _advance(runs: Run, shared: Shared, blocks: Int[Array, ""]) -> tuple[Run, Totals]:
    def one(run: Run) -> tuple[Run, Totals]:
        run, totals = advance(run.replace(**shared._asdict()), blocks)
        return _own_part(run), totals

    return jax.vmap(one)(runs)


@partial(jax.jit, static_argnames=("episodes", "score"))
def _finish(runs: Run, shared: Shared, episodes: int, score: Score | None) -> Final:
    def scored(run: Run, max_steps: int | None) -> tuple[Array, Array, Faults]:
        run = checked(run.replace(**shared._asdict()))
        key = jax.random.fold_in(run.key, _EVALUATION_STREAM)
        if score is None:
            played = evaluate(key, run, episodes=episodes, max_steps=max_steps)
            return played.returns.mean(), played.cut_short.sum(), run.faults | played.faults
        value = jnp.asarray(drawing(lambda key: score(key, run), key), jnp.float32)
        if value.shape:
            raise ValueError(f"score must return one number, but gave shape {value.shape}.")
        return value, jnp.int32(0), run.faults

    in_full, limit = jax.vmap(partial(scored, max_steps=None)), shared.env.spec.time_limit
    if score is None and len(runs.key) > 2 * _FEW_SEEDS and (limit is None or limit > 4 * _BRIEF_STEPS):
        # One policy that never ends would keep a whole wide group playing. Only such ones play in full.
        brief = jax.vmap(partial(scored, max_steps=_BRIEF_STEPS))(runs)
        results = _redo(brief[1] > 0, in_full, runs, brief)
    else:
        results = in_full(runs)
    acting = jax.vmap(lambda state: for_acting(shared.agent, state))(runs.state)
    return Final(*results, acting, runs.diary.finished if runs.diary else None)


def _redo(chosen: Bool[Array, " seeds"], work: Callable[[Run], T], runs: Run, results: T) -> T:
    """Replace the chosen seeds' results, a few at a time."""
    order = jnp.argsort(~chosen)

    def redo_few(turn: Int[Array, ""], results: T) -> T:
        seeds = jax.lax.dynamic_slice_in_dim(order, turn * _FEW_SEEDS, _FEW_SEEDS)
        better = work(jax.tree.map(lambda leaf: leaf[seeds], runs))
        return jax.tree.map(lambda old, new: old.at[seeds].set(new), results, better)

    return jax.lax.fori_loop(0, -(-chosen.sum() // _FEW_SEEDS), redo_few, results)


class Programs:
    """Traces all three, so that any misuse shows first, and then compiles them side by side.

    JAX caches both steps, so equal settings compile once.
    """

    def __init__(
        self,
        pool: Executor,
        width: int,
        shared: Shared,
        recording: Recording,
        episodes: int,
        score: Score | None,
    ) -> None:
        starting = _start.trace(np.zeros(width, np.uint32), shared, recording)
        advancing = _advance.trace(starting.out_info, shared, np.int32(0))
        finishing = _finish.trace(starting.out_info, shared, episodes, score)
        self._shared = shared
        self._advance, self._start, self._finish = (
            pool.submit(traced.lower().compile) for traced in (advancing, starting, finishing)
        )

    def run(
        self, windows: list[int], tick: Callable[[int], None], seeds: np.ndarray, stop: threading.Event
    ) -> tuple[Totals, Final] | None:
        """Train and score one group, unless stopped. Return its totals [seeds, windows] and what is kept."""
        shared, block = self._shared, block_size(self._shared.agent)
        # A long window is trained in several calls, so that progress shows and Ctrl-C is heard.
        longest_call = math.ceil(sum(windows) / _LEAST_CALLS)
        runs, done, by_window = self._start.result()(seeds, shared), 0, []
        for window in windows:
            parts = []
            for first in range(0, window, longest_call):
                if stop.is_set():
                    return None
                blocks = min(longest_call, window - first)
                runs, totals = self._advance.result()(runs, shared, np.int32(blocks))
                parts.append(jax.device_get(totals))
                done += blocks * block
                shared = shared._replace(clock=Clock.at(done))
                tick(blocks * block)
            by_window.append(jax.tree.map(lambda *xs: np.sum(xs, axis=0, dtype=np.float64), *parts))
        final = jax.device_get(self._finish.result()(runs, shared))
        return jax.tree.map(lambda *xs: np.stack(xs, axis=1), *by_window), final
