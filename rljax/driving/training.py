"""Training against a simulator. Acting and learning are the device loop's own."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Bool, Int, Key

from rljax.clock import Clock
from rljax.driving.blocks import Blocks, Row, transition_of
from rljax.driving.calls import on_leaves, seeds_of
from rljax.envs import Hosted, Situation
from rljax.faults import Faults
from rljax.keys import key_at
from rljax.loop import rollout
from rljax.loop.metrics import Scoreboard
from rljax.loop.run import Run, Window, checked, initial_memory, keys_of_step, learn
from rljax.simulators.protocol import Simulator, View
from rljax.types import Decision, Memory, Transition

T = TypeVar("T")

_SEED_STREAM = np.uint32(2**32 - 3)  # Folding in a small number gives a key that training uses.


class Carry(NamedTuple):
    """One run, or a batch of them that share the clock."""

    run: Run
    window: Window
    clock: Clock


class Moment(NamedTuple):
    """Where all the runs' streams stand, one run's after another's."""

    view: View
    first: Bool[ArrayLike, " N"]
    memory: Memory


class Driver:
    """Trains a run in place, so it must be the driver's alone. The simulator begins new episodes."""

    def __init__(self, run: Run, window: Window, simulator: Simulator) -> None:
        assert isinstance(run.env, Hosted)
        self._structure: Any
        self._env, self._simulator = run.env, simulator
        self._blocks = Blocks(run.agent.unroll, simulator.size)
        unfinished = run.scoreboard, run.diary and run.diary.running
        scoreboard, running = jax.tree.map(jnp.zeros_like, unfinished)
        diary = run.diary and run.diary.replace(running=running)
        own = run.replace(env=run.env.bare(), clock=None, scoreboard=scoreboard, diary=diary)
        self._leaves, self._structure = jax.tree.flatten(Carry(own, window, run.clock))
        self._act = on_leaves(_act, self._structure)
        self._learn_and_act = on_leaves(_learn_and_act, self._structure, donating=True)

        keys = on_leaves(_seed_keys, self._structure)(self._leaves)
        self._view, self._first = (
            simulator.reset(seeds_of(keys, run.agent.num_envs)),
            np.ones(simulator.size, bool),
        )
        memory = jax.tree.map(lambda x: x.reshape(-1, *x.shape[run.key.ndim + 1 :]), run.streams.memory)
        self._decision, self._memory = self._act(self._leaves, self._moment(memory), np.int32(0))

    @property
    def run(self) -> Run:
        """The run as it stands, until the next `advance`."""
        run, _, clock = self._structure.unflatten(self._leaves)
        return run.replace(env=self._env, clock=clock)

    @property
    def window(self) -> Window:
        return self._structure.unflatten(self._leaves).window

    def open_window(self) -> None:
        carry = self._structure.unflatten(self._leaves)
        self._leaves = jax.tree.leaves(carry._replace(window=jax.tree.map(jnp.zeros_like, carry.window)))

    def faults(self) -> Faults:
        return on_leaves(_faults, self._structure)(self._leaves)

    def advance(self, blocks: int) -> None:
        for _ in range(blocks):
            time = 1
            while (block := self._step()) is None:
                moment = self._moment(self._decision.memory)
                self._decision, self._memory = self._act(self._leaves, moment, np.int32(time))
                time += 1
            self._leaves, (self._decision, self._memory) = self._learn_and_act(
                self._leaves, *block, self._moment(self._decision.memory)
            )

    def _step(self) -> tuple[Transition, Memory] | None:
        step = self._simulator.step(np.asarray(self._decision.action))
        row = Row(transition_of(self._view, self._first, self._decision, step), self._memory)
        self._view, self._first = step.view, step.terminated | step.truncated
        if step.real is not None:
            self._first |= ~step.real
        return self._blocks.add(row, step.real)

    def _moment(self, memory: Memory) -> Moment:
        return Moment(self._view, self._first, memory)


def _for_each_run(work: Callable[..., T], carry: Carry, *streams: Any) -> T:
    """Call `work(run, window, *streams)`. Each of `streams` has the runs' rows along its first axis."""

    def one(run: Run, window: Window, *own: Any) -> T:
        return work(run.replace(clock=carry.clock), window, *own)

    if not (runs := carry.run.key.shape):
        return one(carry.run, carry.window, *streams)
    return jax.vmap(one)(
        carry.run, carry.window, *jax.tree.map(lambda x: x.reshape(*runs, -1, *x.shape[1:]), streams)
    )


def _act(carry: Carry, moment: Moment, time: Int[Array, ""]) -> tuple[Decision, Memory]:
    """Return the decision, and the memory that it was made with."""

    def one(run: Run, _: Window, moment: Any) -> tuple[Decision, Memory]:
        agent, memory = (
            run.agent,
            rollout.forget(moment.memory, moment.first, initial_memory(run.agent, run.env)),
        )
        clock = run.clock.after(agent.num_envs * jnp.minimum(time, agent.unroll - 1))

        def act(key: Array, obs: Any, **context: Any) -> Decision:
            return agent.act(run.state, key, obs, clock, explore=True, **context)

        streams = rollout.Streams(Situation(None, *moment.view), memory, moment.first)
        return rollout.decide(streams, keys_of_step(run, time).policy, act, run.env.spec), memory

    by_run = _for_each_run(one, carry, moment)
    return jax.tree.map(lambda x: jax.lax.collapse(x, 0, 1 + carry.run.key.ndim), by_run)


def _learn_and_act(
    carry: Carry, block: Transition, memory: Memory, moment: Moment
) -> tuple[list[Array], tuple[Decision, Memory]]:
    """The next block's first decision rides along. With `unroll=1`, that halves the calls."""
    by_time = partial(jax.tree.map, lambda x: x.swapaxes(0, 1))

    def one(run: Run, window: Window, block: Transition, memory: Memory) -> tuple[Run, Window]:
        block = by_time(block)
        scoreboard, so_far = jax.lax.scan(Scoreboard.record, run.scoreboard, block)
        run, totals = learn(run.replace(streams=run.streams._replace(memory=memory)), block, so_far)
        return run.replace(scoreboard=scoreboard, clock=None), window.add(totals)

    agent = carry.run.agent
    carry = Carry(
        *_for_each_run(one, carry, by_time(block), memory), carry.clock.after(agent.num_envs * agent.unroll)
    )
    return jax.tree.leaves(carry), _act(carry, moment, jnp.int32(0))


def _seed_keys(carry: Carry) -> Key[Array, "*runs"]:
    return _for_each_run(lambda run, _: jax.random.fold_in(key_at(run.key, run.clock), _SEED_STREAM), carry)


def _faults(carry: Carry) -> Faults:
    return _for_each_run(lambda run, _: checked(run).faults, carry)
