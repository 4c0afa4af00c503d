"""Training groups on host threads, saving them as they go."""

import contextlib
import dataclasses
import threading
import time
from collections import deque
from collections.abc import Callable, Generator, Sequence

from rljax import placement
from rljax.experiment.checkpoints import Checkpoint
from rljax.experiment.groups import Group
from rljax.experiment.machine import Machine
from rljax.experiment.reports import Reporter
from rljax.storage.trees import to_arrays


@dataclasses.dataclass(frozen=True)
class Runner:
    machine: Machine
    checkpoint: Checkpoint | None
    keep_runs: bool
    tick: Callable[[float], None]

    def run(self, groups: Sequence[Group], reporter: Reporter | None) -> None:
        """A thread trains one group at a time. For a reporter it keeps as many as fit level, taking turns."""
        groups = [group for group in groups if not group.finished]
        if not groups:
            return
        for group in groups:
            group.watched = reporter is not None
        largest = max(programs.bytes_needed() for programs in {group.course.programs for group in groups})
        room = max(self.machine.device_bytes // largest, 1)
        threads = min(self.machine.threads, room)
        wave = threads * (room // threads if reporter else 1)
        waves = [groups[first : first + wave] for first in range(0, len(groups), wave)]
        shares = [wave[thread::threads] for wave in waves for thread in range(threads)]
        try:
            placement.run_groups(self._take_turns, shares, threads, reporter.tell if reporter else None)
        except KeyboardInterrupt:
            if reporter:
                reporter.tell()  # These reports are saved, so the next call will not make them again.
            raise

    def _take_turns(self, groups: Sequence[Group], stop: threading.Event) -> None:
        with contextlib.ExitStack() as stack:
            waiting = deque(stack.enter_context(contextlib.closing(self._train(x, stop))) for x in groups)
            while waiting:
                if next(turns := waiting.popleft(), False):
                    waiting.append(turns)

    def _train(self, group: Group, stop: threading.Event) -> Generator[bool]:
        """Train a group until it ends or must stop, and yield after each report."""
        if stop.is_set():
            return
        if self.checkpoint and group.blocks:
            self.checkpoint.restore(group)
        last_save, reports = time.monotonic(), len(group.reports)
        with contextlib.closing(group.train()) as calls:  # It may hold simulators open.
            for blocks in calls:
                self.tick(float(blocks * group.course.block * group.runs))
                if len(group.reports) > reports:
                    reports = len(group.reports)
                    yield True
                stops = stop.is_set()
                if self.checkpoint and (stops or group.finished or self.checkpoint.pace.is_due(last_save)):
                    self.checkpoint.save(group)
                    last_save = time.monotonic()
                if stops:
                    break
        if self.keep_runs and group.finished and group.carry:
            group.kept |= to_arrays({"carry": {"run": group.carry.run}})
        group.carry = None
