"""A sweep's three steps, for groups whose simulators live outside JAX."""

import contextlib
from collections.abc import Iterator
from concurrent.futures import Executor
from functools import partial
from operator import itemgetter
from typing import Any

import jax
import numpy as np
from jax.sharding import SingleDeviceSharding
from jaxtyping import Array, Key

from rljax import placement
from rljax.agents.protocol import for_acting
from rljax.driving.evaluation import play
from rljax.driving.training import Driver
from rljax.envs import Hosted
from rljax.experiment import programs
from rljax.experiment.programs import Advanced, Carry, Devices, Final, Lanes, Recording, Shared, Steps, Stints
from rljax.loop import Episodes, Run
from rljax.loop.evaluation import longest_episode


class HostedPrograms:
    """Like `Programs`, on one device. A group's runs take each step in one compiled call."""

    def __init__(self, lanes: Lanes, shared: Shared, recording: Recording, devices: Devices) -> None:
        env: Any = shared.env
        if env.is_lent:
            raise TypeError(
                "Each run of a sweep needs simulators of its own. Pass an id, or a function that makes them."
            )
        env.check_takes(shared.agent.num_envs)
        self.devices, self._recording = devices[:1], recording
        self.by_run = self.whole = SingleDeviceSharding(devices[0])
        self._start = partial(
            programs.start_group,
            measure=recording.measure,
            by_episode=recording.by_episode,
            devices=devices[:1],
        )
        self.carry: Carry = jax.eval_shape(self._start, lanes, shared._replace(env=env.bare()))
        diary = self.carry.run.diary
        acting = jax.eval_shape(for_acting, shared.agent, self.carry.run.state)
        self.final = Final(None, None, None, acting, diary and diary.finished)  # type: ignore[arg-type]

    def compile(self, pool: Executor) -> None:
        """Each step compiles when it is first taken."""

    def release(self) -> None:
        pass

    def bytes_needed(self) -> int:
        return placement.bytes_in((self.carry, self.final))

    @contextlib.contextmanager
    def opened(self) -> Iterator[Steps]:
        with contextlib.ExitStack() as simulators:
            yield _Group(self._start, self._recording, simulators)


class _Group:
    def __init__(self, start: Any, recording: Recording, simulators: contextlib.ExitStack) -> None:
        self._start, self._recording, self._simulators = start, recording, simulators
        self._driver: Driver | None = None

    def start(self, lanes: Lanes, shared: Shared) -> Carry:
        env: Any = shared.env
        return self._start(lanes, shared._replace(env=env.bare()))

    def advance(self, carry: Carry, lanes: Lanes, shared: Shared, stints: Stints, opens: bool) -> Advanced:
        if self._driver is None:
            runs = _whole(carry.run, lanes, shared)
            simulator = self._simulators.enter_context(
                runs.env.opened(len(lanes.seeds) * runs.agent.num_envs)
            )
            self._driver = Driver(runs, carry.window, simulator)
        if opens:
            self._driver.open_window()
        self._driver.advance(int(stints[0]))
        runs, window = self._driver.look()
        return Carry(runs.own_part(), window), np.array(window.totals.vector)[None]

    def finish(self, carry: Carry, lanes: Lanes, shared: Shared) -> Final:
        runs, (_, _, episodes, score) = _whole(carry.run, lanes, shared), self._recording
        acting = for_acting(shared.agent, runs.state)
        if score is None:  # Taking one run out of the batch would copy its replay.
            runs = runs.replace(state=acting)

        def played(key: Key[Array, ""], run: Run) -> Episodes:
            assert isinstance(run.env, Hosted)
            return play(key, run.policy, run.env, episodes, False, longest_episode(None, run.env.spec))

        each = (jax.tree.map(itemgetter(i), runs.replace(clock=None)) for i in range(len(lanes.seeds)))
        verdicts = [programs.scored(run.replace(clock=runs.clock), score, played) for run in each]
        scores, cut_short, faults = jax.tree.map(lambda *parts: np.array(parts), *verdicts)
        return Final(scores, cut_short, faults, acting, runs.diary and runs.diary.finished)


def _whole(runs: Run, lanes: Lanes, shared: Shared) -> Any:
    agents = jax.vmap(lambda lane: programs.personal(jax.device_put(shared), lane).agent)(lanes)
    return runs.replace(agent=agents, env=shared.env, clock=jax.device_put(shared.clock))
