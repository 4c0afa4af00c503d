"""The three compiled programs that take a group of runs from start to score."""

import contextlib
from collections.abc import Callable
from concurrent.futures import Executor
from functools import partial
from typing import Any, NamedTuple, Protocol, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec, Sharding, SingleDeviceSharding
from jaxtyping import Array, Bool, Float, Int, Key, Shaped, UInt32

from rljax import placement
from rljax.agents.protocol import Agent, State, for_acting
from rljax.clock import Clock
from rljax.envs import Env
from rljax.faults import Faults
from rljax.keys import drawing
from rljax.loop import Episodes, Run, evaluate
from rljax.loop.metrics import Measure, Totals
from rljax.loop.run import Window, advance, checked, start

Score = Callable[[Key[Array, ""], Run], Float[Array, ""]]
Devices = tuple[Any, ...]

T = TypeVar("T")

_STINTS_IN_A_CALL, _TOTALS_IN_A_CALL = 32, 2**17  # A call costs milliseconds, so short windows share one.
_BRIEF_STEPS, _FEW_SEEDS, _FEW_EPISODES = 256, 16, 512
_EVALUATION_STREAM = np.uint32(2**32 - 1)  # Folding in i equals the i-th split, which training uses.
_BY_RUN, _WHOLE = PartitionSpec("runs"), PartitionSpec()


class Shared(NamedTuple):
    """What the runs of a group have in common. It stays unbatched."""

    agent: Agent
    env: Env
    clock: Clock


class Lanes(NamedTuple):
    """What sets the runs of a group apart."""

    seeds: UInt32[Array, " runs"]
    leaves: dict[int, Shaped[Array, " runs"]]
    """Each run's own value for some leaves of `Shared`, by their position."""


class Carry(NamedTuple):
    run: Run
    window: Window


Stints = Int[np.ndarray, " stints"]
"""Numbers of blocks, each within one report window."""
Advanced = tuple[Carry, Float[np.ndarray, "stints runs M"]]


class Final(NamedTuple):
    """What is kept of each run."""

    score: Float[Array, " runs"]
    cut_short: Int[Array, " runs"]
    faults: Faults
    acting_state: State
    episodes: Totals | None


class Recording(NamedTuple):
    """What is written down of each run. It is static."""

    measure: Measure | None
    by_episode: int | None
    eval_episodes: int
    score: Score | None


class Steps(Protocol):
    """What a group calls as it trains."""

    def start(self, lanes: Lanes, shared: Shared) -> Carry: ...

    def advance(self, carry: Carry, lanes: Lanes, shared: Shared, stints: Stints, opens: bool) -> Advanced:
        """Train on, in place, and return the window's totals after each stint, or after the first few.

        Each stint but the first opens a report window, whose totals start from zero. The first may too.
        """

    def finish(self, carry: Carry, lanes: Lanes, shared: Shared) -> Final: ...


def personal(shared: Shared, lane: Lanes) -> Shared:
    leaves, structure = jax.tree.flatten(shared)
    for position, value in lane.leaves.items():
        leaves[position] = leaves[position].at[()].set(value)  # So a Python number stays weakly typed.
    return jax.tree.unflatten(structure, leaves)


def _whole(run: Run, lane: Lanes, shared: Shared) -> Run:
    return run.replace(**personal(shared, lane)._asdict())


def _mesh(devices: Devices) -> Mesh:
    return Mesh(np.array(devices), ("runs",))


def _sharded(work: Callable[[Any, Any], T], devices: Devices) -> Callable[[Any, Any], T]:
    """Give each device a share of the first argument and all of the second. Runs never communicate."""
    if len(devices) == 1:
        return work
    return jax.shard_map(
        work, mesh=_mesh(devices), in_specs=(_BY_RUN, _WHOLE), out_specs=_BY_RUN, check_vma=False
    )


@partial(jax.jit, static_argnames=("measure", "by_episode", "devices"))
def start_group(
    lanes: Lanes, shared: Shared, measure: Measure | None, by_episode: int | None, devices: Devices
) -> Carry:
    def one(lane: Lanes, shared: Shared) -> Carry:
        agent, env, _ = personal(shared, lane)
        run = start(jax.random.key(lane.seeds), agent, env, None, measure, by_episode)
        return Carry(run.own_part(), Window.blank(run))

    return _sharded(jax.vmap(one, (0, None)), devices)(lanes, shared)


@partial(
    jax.jit, static_argnames="devices", donate_argnames="carry", compiler_options=placement.GROUP_OPTIONS
)
def _advance(
    carry: Carry,
    lanes: Lanes,
    shared: Shared,
    stints: Int[Array, " most"],
    opens: Bool[Array, ""],
    devices: Devices,
) -> tuple[Carry, Float[Array, "runs most M"]]:
    """Negative stints are padding. One of 0 closes a window that a checkpoint had just filled."""

    def one(own: tuple[Carry, Lanes], common: tuple[Shared, Array, Array]) -> tuple[Carry, Array]:
        ((run, window), lane), (shared, stints, opens) = own, common

        def stint(number: Array, so_far: tuple[Run, Window, Array]) -> tuple[Run, Window, Array]:
            run, window, totals = so_far
            window = jax.tree.map(lambda total: jnp.where(opens | (number > 0), 0, total), window)
            run, window = advance(run, window, stints[number])
            return run, window, jax.lax.dynamic_update_index_in_dim(totals, window.totals.vector, number, 0)

        blank = jnp.zeros((len(stints), *window.lost.shape), window.lost.dtype)
        so_far = _whole(run, lane, shared), window, blank
        run, window, totals = jax.lax.fori_loop(0, (stints >= 0).sum(), stint, so_far)
        return Carry(run.own_part(), window), totals

    return _sharded(jax.vmap(one, (0, None)), devices)((carry, lanes), (shared, stints, opens))


@partial(jax.jit, static_argnames=("episodes", "score", "devices"))
def _finish(
    runs: Run, lanes: Lanes, shared: Shared, episodes: int, score: Score | None, devices: Devices
) -> Final:
    return _sharded(partial(_score_all, episodes=episodes, score=score), devices)((runs, lanes), shared)


def scored(run: Run, score: Score | None, play: Callable[..., Episodes]) -> tuple[Array, Array, Faults]:
    """Return one run's score, the episodes that were cut short, and its faults."""
    run, key = checked(run), jax.random.fold_in(run.key, _EVALUATION_STREAM)
    if score is None:
        played = play(key, run)
        value, cut_short, faults = played.returns.mean(), played.cut_short.sum(), run.faults | played.faults
    else:
        value = jnp.asarray(drawing(lambda key: score(key, run), key), jnp.float32)
        cut_short, faults = jnp.int32(0), run.faults
    if value.shape:
        raise ValueError(f"score must return one number, but gave shape {value.shape}.")
    faults |= Faults(non_finite=~jnp.isfinite(value))
    return jnp.where(faults.any(), jnp.nan, value), cut_short, faults


def _score_all(own: tuple[Run, Lanes], shared: Shared, episodes: int, score: Score | None) -> Final:
    def one(own: tuple[Run, Lanes], max_steps: int | None) -> tuple[Array, Array, Faults]:
        return scored(_whole(*own, shared), score, partial(evaluate, episodes=episodes, max_steps=max_steps))

    # On CPU the episodes of a few seeds stay in cache, and end sooner than those of a wide group.
    few = min(max(_FEW_EPISODES // episodes, 1), _FEW_SEEDS) if placement.on_cpu() else _FEW_SEEDS

    def each(own: tuple[Run, Lanes], max_steps: int | None = None) -> tuple[Array, Array, Faults]:
        widest = few if placement.on_cpu() else len(own[1].seeds)
        return placement.in_pieces(jax.vmap(partial(one, max_steps=max_steps)), own, widest)

    runs, limit = own[0], shared.env.spec.time_limit
    if score is None and len(runs.key) > _FEW_SEEDS and (limit is None or limit > 4 * _BRIEF_STEPS):
        # One policy that never ends would keep a whole wide group playing. Only such ones play in full.
        brief = each(own, _BRIEF_STEPS)
        results = _redo(brief[1] > 0, each, own, brief, few)
    else:
        results = each(own)
    acting = jax.vmap(lambda state: for_acting(shared.agent, state))(runs.state)
    return Final(*results, acting, runs.diary.finished if runs.diary else None)


def _redo(chosen: Bool[Array, " runs"], work: Callable[[Any], T], runs: Any, results: T, width: int) -> T:
    """Replace the chosen runs' results, `width` at a time."""
    order = jnp.argsort(~chosen)

    def redo_few(turn: Int[Array, ""], results: T) -> T:
        few = jax.lax.dynamic_slice_in_dim(order, turn * width, width)
        better = work(jax.tree.map(lambda leaf: leaf[few], runs))
        return jax.tree.map(lambda old, new: old.at[few].set(new), results, better)

    return jax.lax.fori_loop(0, -(-chosen.sum() // width), redo_few, results)


class Programs:
    """Making these traces all three, so that any misuse shows before anything compiles.

    JAX caches traces and compiled code, so equal static settings compile once.
    """

    def __init__(self, lanes: Lanes, shared: Shared, recording: Recording, devices: Devices) -> None:
        self.devices = devices
        self.by_run, self.whole = (self._sharding(spec) for spec in (_BY_RUN, _WHOLE))
        lanes, shared = _shapes(lanes, self.by_run), _shapes(shared, self.whole)
        measure, by_episode, episodes, score = recording
        starting = start_group.trace(lanes, shared, measure, by_episode, devices)
        self.carry: Carry = _shapes(starting.out_info, self.by_run)
        """The shapes of a group's state."""
        most = min(max(_TOTALS_IN_A_CALL // self.carry.window.lost.size, 1), _STINTS_IN_A_CALL)
        self._padding = np.full(most, -1, np.int32)
        advancing = _advance.trace(self.carry, lanes, shared, self._padding, np.False_, devices)
        finishing = _finish.trace(self.carry.run, lanes, shared, episodes, score, devices)
        self.final: Final = finishing.out_info
        self._traced = advancing, starting, finishing
        self._compiled: list[Any] = []
        self._work_space: int | None = None

    def compile(self, pool: Executor) -> None:
        """Begin to compile the three side by side."""
        self._compiled = self._compiled or [pool.submit(traced.lower().compile) for traced in self._traced]

    def release(self) -> None:
        self._compiled = []

    def bytes_needed(self) -> int:
        """Return the most that a group takes on one device: its state, and the compiler's work space."""
        if self._work_space is None:
            plans = [compiled.result().memory_analysis() for compiled in self._compiled]
            self._work_space = max((plan.temp_size_in_bytes for plan in plans if plan), default=0)
        return self._work_space + placement.bytes_in((self.carry, self.final)) // len(self.devices)

    def opened(self) -> contextlib.AbstractContextManager[Steps]:
        return contextlib.nullcontext(self)

    def start(self, lanes: Lanes, shared: Shared) -> Carry:
        return self._compiled[1].result()(lanes, shared)

    def advance(self, carry: Carry, lanes: Lanes, shared: Shared, stints: Stints, opens: bool) -> Advanced:
        padded = np.concatenate([stints, self._padding], dtype=np.int32)[: len(self._padding)]
        carry, totals = self._compiled[0].result()(carry, lanes, shared, padded, np.bool(opens))
        return carry, np.asarray(totals).swapaxes(0, 1)[: len(stints)]

    def finish(self, carry: Carry, lanes: Lanes, shared: Shared) -> Final:
        return self._compiled[2].result()(carry.run, lanes, shared)

    def _sharding(self, spec: PartitionSpec) -> Sharding:
        is_one = len(self.devices) == 1
        return SingleDeviceSharding(self.devices[0]) if is_one else NamedSharding(_mesh(self.devices), spec)


def _shapes(tree: T, sharding: Sharding) -> T:
    def shape(leaf: Any) -> jax.ShapeDtypeStruct:
        kind = leaf if isinstance(leaf, jax.ShapeDtypeStruct) else jax.typeof(leaf)
        return jax.ShapeDtypeStruct(kind.shape, kind.dtype, sharding=sharding, weak_type=kind.weak_type)

    return jax.tree.map(shape, tree)
