"""Training against a simulator. Acting and learning are the device loop's own."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Bool, Int, Key

from rljax.agents.protocol import Agent
from rljax.clock import Clock
from rljax.driving.blocks import Blocks, Row, transition_of
from rljax.driving.bundling import Bundle, Bundler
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


class Fixed(NamedTuple):
    """What training leaves as it is."""

    agent: Agent
    key: Key[Array, "*runs"]


class Driver:
    """Trains a run in place, so it must be the driver's alone. The simulator begins new episodes."""

    def __init__(self, run: Run, window: Window, simulator: Simulator) -> None:
        assert isinstance(run.env, Hosted)
        self._simulator, self._blocks = simulator, Blocks(run.agent.unroll, simulator.size)
        self._given = {"agent": run.agent, "key": run.key, "env": run.env}
        unfinished = run.scoreboard, run.diary and run.diary.running
        scoreboard, running = jax.tree.map(jnp.zeros_like, unfinished)
        own = run.replace(agent=None, key=None, env=run.env.bare(), clock=None, scoreboard=scoreboard)
        carry = Carry(own.replace(diary=run.diary and run.diary.replace(running=running)), window, run.clock)
        self._bundler = Bundler.of(carry)
        self._bundle = self._bundler.pack(carry)
        self._fixed, structure = jax.tree.flatten(Fixed(run.agent, run.key))
        compiled = partial(on_leaves, structure=structure, bundler=self._bundler)
        self._act, self._faults = compiled(_only_act), compiled(_faults)
        self._learn_and_act = compiled(_learn_and_act, donating=1)

        self._view = simulator.reset(seeds_of(_seed_keys(run.key, run.clock), run.agent.num_envs))
        self._first = np.ones(simulator.size, bool)
        memory = jax.tree.map(lambda x: jax.lax.collapse(x, 0, 1 + run.key.ndim), run.streams.memory)
        self._decision, self._memory = self._act(self._fixed, self._bundle, self._moment(memory), np.int32(0))

    def look(self) -> tuple[Run, Window]:
        """Return the run and its window. They are good until the next `advance`."""
        run, window, clock = self._bundler.unpack(self._bundle)
        return run.replace(**self._given, clock=clock), window

    def open_window(self) -> None:
        carry = self._bundler.unpack(self._bundle)
        self._bundle = self._bundler.pack(carry._replace(window=jax.tree.map(jnp.zeros_like, carry.window)))

    def faults(self) -> Faults:
        return self._faults(self._fixed, self._bundle)

    def advance(self, blocks: int) -> None:
        for _ in range(blocks):
            time = 1
            while (block := self._step()) is None:
                moment = self._moment(self._decision.memory)
                self._decision, self._memory = self._act(self._fixed, self._bundle, moment, np.int32(time))
                time += 1
            self._bundle, (self._decision, self._memory) = self._learn_and_act(
                self._fixed, self._bundle, *block, self._moment(self._decision.memory)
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


def _whole(fixed: Fixed, bundle: Bundle, bundler: Bundler) -> Carry:
    carry = bundler.unpack(bundle)
    return carry._replace(run=carry.run.replace(**fixed._asdict()))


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
        agent = run.agent
        memory = rollout.forget(moment.memory, moment.first, initial_memory(agent, run.env))
        clock = run.clock.after(agent.num_envs * jnp.minimum(time, agent.unroll - 1))

        def act(key: Array, obs: Any, **context: Any) -> Decision:
            return agent.act(run.state, key, obs, clock, explore=True, **context)

        streams = rollout.Streams(Situation(None, *moment.view), memory, moment.first)
        return rollout.decide(streams, keys_of_step(run, time).policy, act, run.env.spec), memory

    by_run = _for_each_run(one, carry, moment)
    return jax.tree.map(lambda x: jax.lax.collapse(x, 0, 1 + carry.run.key.ndim), by_run)


def _only_act(
    fixed: Fixed, bundle: Bundle, moment: Moment, time: Int[Array, ""], *, bundler: Bundler
) -> tuple[Decision, Memory]:
    return _act(_whole(fixed, bundle, bundler), moment, time)


def _learn_and_act(
    fixed: Fixed, bundle: Bundle, block: Transition, memory: Memory, moment: Moment, *, bundler: Bundler
) -> tuple[Bundle, tuple[Decision, Memory]]:
    """The next block's first decision rides along. With `unroll=1`, that halves the calls."""
    by_time = partial(jax.tree.map, lambda x: x.swapaxes(0, 1))

    def one(run: Run, window: Window, block: Transition, memory: Memory) -> tuple[Run, Window]:
        block = by_time(block)
        scoreboard, so_far = jax.lax.scan(Scoreboard.record, run.scoreboard, block)
        run, totals = learn(run.replace(streams=run.streams._replace(memory=memory)), block, so_far)
        return run.replace(scoreboard=scoreboard, clock=None), window.add(totals)

    carry, agent = _whole(fixed, bundle, bundler), fixed.agent
    run, window = _for_each_run(one, carry, by_time(block), memory)
    carry = Carry(run, window, carry.clock.after(agent.num_envs * agent.unroll))
    changing = carry._replace(run=run.replace(agent=None, key=None))
    return bundler.pack(changing), _act(carry, moment, jnp.int32(0))


@jax.jit
def _seed_keys(keys: Key[Array, "*runs"], clock: Clock) -> Key[Array, " runs"]:
    return jax.vmap(lambda key: jax.random.fold_in(key_at(key, clock), _SEED_STREAM))(keys.ravel())


def _faults(fixed: Fixed, bundle: Bundle, *, bundler: Bundler) -> Faults:
    return _for_each_run(lambda run, _: checked(run).faults, _whole(fixed, bundle, bundler))
