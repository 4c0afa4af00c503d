"""A checked log of transitions, and the pieces and chunks in which it is read."""

import functools
import operator
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from rljax import inputs
from rljax.linear import precision
from rljax.linear.features import Features
from rljax.placement import bytes_in, transforming
from rljax.types import Obs

_PIECE_BYTES = 2**26
_SUCCESSORS = {"next_features": "terminated", "second_features": "second_terminated"}


class Log(NamedTuple):
    """Transitions, one to a row. The fields are named as the arguments are, and an unused one is None."""

    features: Obs
    rewards: Float[Array, " n"]
    next_features: Obs
    terminated: Bool[Array, " n"] | None = None
    sample_weights: Float[Any, " n"] = None
    truncated: Bool[Array, " n"] | None = None
    ratios: Float[Array, " n"] | None = None
    actions: Int[Array, " n"] | None = None
    next_allowed: Bool[Array, "n A"] | None = None
    next_actions: Int[Array, " n"] | Float[Array, "n A"] | None = None
    second_features: Obs = None
    second_terminated: Bool[Array, " n"] | None = None
    padding: Bool[Any, " n"] = None
    """Only in a chunk, which always has weights too."""

    def at(self, rows: Int[Array, "*shape"]) -> "Log":
        """Gather some rows. Row -1 is padding, and has no weight."""
        log = jax.tree.map(lambda column: jnp.take(column, rows, 0, mode="clip"), self)
        weights = 1.0 if log.sample_weights is None else log.sample_weights.astype(float)
        weights = jnp.where(rows < 0, 0, weights)
        return log._replace(rewards=log.rewards.astype(float), sample_weights=weights, padding=rows < 0)

    def ended(self) -> Bool[Array, " n"]:
        """Tell after which rows a trace is cut."""
        return self._any(self.terminated, self.truncated)

    def unused(self) -> Bool[Array, " n"]:
        """Tell which rows' successors do not count."""
        return self._any(self.terminated, self.padding)

    def observations(self) -> Iterator[tuple[str, Obs, Any]]:
        """List each set of observations, with the rows of it that follow a termination and do not count."""
        for name in ("features", *_SUCCESSORS):
            if (obs := getattr(self, name)) is not None:
                ended = getattr(self, _SUCCESSORS.get(name, ""), None)
                yield name, obs, np.zeros(len(self.rewards), bool) if ended is None else ended != 0

    def _any(self, *flags: Any) -> Bool[Any, " n"]:
        given = [flag for flag in flags if flag is not None]
        return functools.reduce(operator.or_, given, np.zeros(len(self.rewards), bool))


class Data(NamedTuple):
    """A checked log, and what is known about it."""

    log: Log
    basis: Features
    dtype: np.dtype
    """The precision of the answer."""
    place: Callable[[int], str]
    """Names a row as the caller knows it."""
    checks: inputs.Checks
    aliases: Mapping[str, str]

    def name(self, field: str) -> str:
        return self.aliases.get(field, field)

    def pieces(self) -> Iterator[Log]:
        """Hand the device a little at a time, so that a log on disk is never all in memory."""
        rows = len(self.log.rewards)
        most = rows if transforming() else _PIECE_BYTES * rows // bytes_in(self.log)
        return (_rows_of(self.log, part) for part in slices(rows, most))

    def explain_non_finite(self) -> None:
        """Refuse the row whose features are at fault, if there is one. Looking costs a pass over the log."""
        most = _PIECE_BYTES // (8 * self.basis.outline(self.log.features).values.size)
        for name, obs, ignored in self.log.observations():
            for part in slices(len(ignored), most):
                finite = precision.widest(functools.partial(_are_finite, self.basis, _rows_of(obs, part)))
                if len(rows := part.start + np.flatnonzero(~finite & ~ignored[part])):
                    raise ValueError(
                        self.basis.complaint(f"{self.name(name)} at {self.place(rows[0])}", obs, rows[0])
                    )


@precision.jit
def _are_finite(basis: Features, obs: Obs) -> Bool[Array, " n"]:
    return jnp.isfinite(basis.vectors(obs).values).all(0)


def slices(rows: int, most: int) -> list[slice]:
    return [slice(start, start + max(most, 1)) for start in range(0, rows, max(most, 1))]


def _rows_of(tree: Any, rows: slice) -> Any:
    return jax.tree.map(lambda column: column[rows], tree)


def chunk_length(rows: int, entries: int) -> int:
    """Choose how many rows to expand at once, if each makes `entries` numbers."""
    most = min(max(2**20 // entries, 128), 4096)
    return -(-rows // -(-rows // most))


def in_chunks(rows: int, entries: int) -> Int[Array, "chunks length"]:
    """Number the rows in order, and pad the last chunk with -1."""
    length = chunk_length(rows, entries)
    row = jnp.arange(-(-rows // length) * length, dtype=jnp.int32).reshape(-1, length)
    return jnp.where(row < rows, row, -1)
