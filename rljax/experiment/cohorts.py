"""Cohorts: settings that differ only in numbers, so that their runs can share a group."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
from jaxtyping import Int, UInt32

from rljax.clock import Clock
from rljax.experiment.grids import Candidate
from rljax.experiment.programs import Lanes, Shared
from rljax.storage.describing import digest
from rljax.storage.trees import to_arrays


@dataclasses.dataclass(frozen=True)
class Cohort:
    """Its runs are numbered setting by setting, and within a setting by seed."""

    members: list[int]
    """The positions of its settings in the sweep."""
    seeds: UInt32[np.ndarray, " seeds"]
    shared: Shared
    numbers: dict[int, np.ndarray]
    """For some leaves of `shared`, by position, the value that each setting has."""

    @property
    def runs(self) -> int:
        return len(self.members) * len(self.seeds)

    def lanes(self, runs: Int[np.ndarray, " lanes"]) -> Lanes:
        """Numbers past the last run are padding, and repeat it."""
        setting, seed = np.divmod(np.minimum(runs, self.runs - 1), len(self.seeds))
        return Lanes(self.seeds[seed], {i: values[setting] for i, values in self.numbers.items()})

    def structure(self) -> Any:
        """Return all that selects the compiled program, but for the width."""
        leaves, statics = jax.tree.flatten(self.shared)
        return statics, tuple(map(jax.typeof, leaves)), tuple(self.numbers)


def form(candidates: Sequence[Candidate], seeds: UInt32[np.ndarray, " seeds"]) -> list[Cohort]:
    alike, digests, leaves_of = dict[Any, list[int]](), dict[int, str](), []

    def mark(leaf: Any) -> Any:
        """Settings with different arrays train apart, so that no run holds a copy of a large table."""
        if _is_number(leaf):
            return jax.typeof(leaf).dtype
        if id(leaf) not in digests:
            digests[id(leaf)] = digest(*to_arrays(leaf).values())
        return digests[id(leaf)]

    for position, (_, agent, env) in enumerate(candidates):
        leaves, statics = jax.tree.flatten((agent, env))
        leaves_of.append(leaves)
        alike.setdefault((statics, *map(mark, leaves)), []).append(position)

    cohorts = []
    for members in alike.values():
        columns = enumerate(zip(*(leaves_of[member] for member in members), strict=True))
        numbers = {i: np.array(xs, jax.typeof(xs[0]).dtype) for i, xs in columns if _goes_by_run(xs)}
        _, agent, env = candidates[members[0]]
        cohorts.append(Cohort(members, seeds, Shared(agent, env, Clock.at(0)), numbers))
    return cohorts


def _goes_by_run(values: Sequence[Any]) -> bool:
    """Real numbers always do. It costs nothing, and a run then rounds alike whatever else the grid holds."""
    return _is_number(values[0]) and (jax.typeof(values[0]).dtype.kind == "f" or len(np.unique(values)) > 1)


def _is_number(leaf: Any) -> bool:
    return np.ndim(leaf) == 0 and not jax.dtypes.issubdtype(jax.typeof(leaf).dtype, jax.dtypes.prng_key)
