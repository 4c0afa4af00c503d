"""A sweep's folder: its settings, which never change, and one save for each group.

rljax.json          the settings
groups/C-R/         the group of cohort C that begins with run R
results/            the results, once a call has finished
"""

import contextlib
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Int

from rljax.config import check_real
from rljax.experiment import hosts, labels
from rljax.experiment.grids import Candidate
from rljax.experiment.groups import Group
from rljax.storage import folders
from rljax.storage.describing import Describer
from rljax.storage.folders import Arrays, CheckpointError, Index
from rljax.storage.recipes import Pantry
from rljax.storage.trees import from_arrays, to_arrays, under

RESULTS = "results"

_USUAL_SECONDS = 60.0
_TRAINING_PER_SAVE = 50  # By default a slow save is made less often, so that it takes 2% of the time.


class Past(NamedTuple):
    """What earlier calls did for one cohort."""

    lanes: int | None = None
    ends: Int[np.ndarray, " reports"] = np.zeros(0, np.int64)
    """The reports of the group that has made most."""
    reached: int = 0
    """The blocks of the group that has trained most."""


def read_group(folder: Path, sweep: int, name: str) -> tuple[Index, Arrays]:
    home = folder / "groups" / name
    index = _read_group_index(home, sweep)
    with _naming_the_remedy(home):
        return index, folders.read_arrays(home, index)


def saved_blocks(folder: Path, name: str) -> int:
    try:
        return folders.read_index(folder / "groups" / name)["blocks"]
    except (OSError, CheckpointError):  # Results stand without their runs.
        return 0


class Pace:
    """How often to save."""

    def __init__(self, seconds: float | None) -> None:
        self._seconds, self._longest_save = seconds, 0.0

    @staticmethod
    def of(checkpoint: Any, seconds: Any) -> "Pace":
        if seconds is not None and checkpoint is None:
            raise ValueError("checkpoint_seconds needs a folder to save to. Pass checkpoint too.")
        return Pace(None if seconds is None else float(check_real("checkpoint_seconds", seconds)))

    def is_due(self, last_save: float) -> bool:
        usual = max(_USUAL_SECONDS, _TRAINING_PER_SAVE * self._longest_save)
        return time.monotonic() - last_save >= (usual if self._seconds is None else self._seconds)

    @contextlib.contextmanager
    def saving(self) -> Iterator[None]:
        began = time.monotonic()
        yield
        self._longest_save = max(self._longest_save, time.monotonic() - began)


class Checkpoint:
    def __init__(self, folder: Path, stamp: int, pace: Pace) -> None:
        self.folder, self.stamp, self.pace = folder, stamp, pace
        self._past: dict[int, Past] = {}
        for home in (index.parent for index in folder.glob(f"groups/*/{folders.INDEX}")):
            index = _read_group_index(home, stamp)
            _, ends, reached = self.past(index["cohort"])
            ends = max(ends, np.array(index["ends"], np.int64), key=len)
            self._past[index["cohort"]] = Past(index["lanes"], ends, max(reached, index["blocks"]))

    def past(self, cohort: int) -> Past:
        return self._past.get(cohort, Past())

    def recall(self, group: Group, keep_runs: bool) -> None:
        """Check all of a group's save, and take up how far it had come. Its state stays on disk for now."""
        if (self.folder / "groups" / group.name / folders.INDEX).exists():
            index, arrays = read_group(self.folder, self.stamp, group.name)
            from_arrays(group.course.programs.carry, under("carry", arrays))
            group.blocks = index["blocks"]
            group.recall(arrays, keep_runs)

    def restore(self, group: Group) -> None:
        programs, (_, arrays) = group.course.programs, read_group(self.folder, self.stamp, group.name)
        group.carry = jax.device_put(from_arrays(programs.carry, under("carry", arrays)), programs.by_run)

    def save(self, group: Group) -> None:
        course = group.course
        where = {"sweep": self.stamp, "group": group.name, "cohort": course.number, "lanes": course.lanes}
        progress = {"blocks": group.blocks, "ends": course.ends[: len(group.reports)].tolist()}
        with self.pace.saving():
            arrays = group.record() | to_arrays({"carry": group.carry})
            folders.write(self.folder / "groups" / group.name, "group of a sweep", where | progress, arrays)


class Identity(NamedTuple):
    """All that makes a sweep the same one. The budget is not part of it."""

    contents: Index
    describer: Describer

    @staticmethod
    def of(candidates: Sequence[Candidate], **arguments: Any) -> "Identity":
        describe = Describer()
        settings = [
            {"setting": x, "agent": describe(agent), "env": describe(env)} for x, agent, env in candidates
        ]
        contents = {"arguments": {name: describe(value) for name, value in arguments.items()}}
        return Identity(contents | {"settings": settings}, describe)

    def differences(self, saved: Index) -> list[str]:
        pantry, given = Pantry(self.describer.arrays, self.describer.own), self.contents
        found = [
            difference
            for name, value in given["arguments"].items()
            for difference in pantry.differences(saved["arguments"].get(name), value, name)
        ]
        if len(saved["settings"]) != len(given["settings"]):
            return [
                *found,
                f"the grid has {len(saved['settings'])} settings there and {len(given['settings'])} here",
            ]
        for old, new in zip(saved["settings"], given["settings"], strict=True):
            for role in ("agent", "env"):
                if differing := pantry.differences(old[role], new[role], role):
                    where = f" ({labels.label(new['setting'])})" if len(given["settings"]) > 1 else ""
                    return found + [difference + where for difference in differing]
        return found


@contextlib.contextmanager
def opened(folder: Path, identity: Identity, pace: Pace) -> Iterator[Checkpoint]:
    """Claim a folder. One in which nothing has been trained yet takes any settings."""
    with contextlib.ExitStack() as claims:
        with hosts.together():
            if jax.process_index() == 0:
                claims.enter_context(folders.claim(folder, "sweep"))
                if not (folder / folders.INDEX).exists() or not any(folder.glob(f"*/**/{folders.INDEX}")):
                    folders.write(folder, "sweep", identity.contents, {})
        with hosts.together():
            if not (folder / folders.INDEX).exists():
                raise CheckpointError(
                    f"Process {jax.process_index()} cannot see {folder}. All must share it."
                )
            saved = folders.read_index(folder)
            if found := identity.differences(saved):
                raise CheckpointError(
                    f"{folder} holds another sweep: {'; '.join(found[:3])}. "
                    "Repeat its settings to go on with it, or choose another folder."
                )
            checkpoint = Checkpoint(folder, stamp_of(saved), pace)
        yield checkpoint


def stamp_of(index: Index) -> int:
    return folders.fingerprint([index["arguments"], index["settings"]])


def _read_group_index(home: Path, sweep: int) -> Index:
    with _naming_the_remedy(home):
        index = folders.read_index(home)
        if (index.get("sweep"), index.get("group")) != (sweep, home.name):
            raise CheckpointError(f"{home} belongs to another sweep or group.")
    return index


@contextlib.contextmanager
def _naming_the_remedy(home: Path) -> Iterator[None]:
    try:
        yield
    except CheckpointError as damage:
        raise CheckpointError(f"{damage} Restore {home}, or delete it to train its runs again.") from damage
