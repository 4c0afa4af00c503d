"""What a family of benchmarks is written in. Peers import this too, so it needs only the standard library."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from importlib.metadata import version
from typing import Any


@dataclass(frozen=True)
class Job:
    """What a contender's function returns. Making it is not timed."""

    run: Callable[[], Any]
    """Does the work, and waits for it."""
    amount: float = 1
    """How much work that is, in the table's unit."""
    facts: Callable[[Any], dict[str, float]] | None = None
    """Given what `run` returned, figures which show that the work was done, such as a score."""
    compile: Callable[[], Any] | None = None
    """A quicker way to compile than a first `run`."""
    flops: float = 0
    """The float32 arithmetic of the matrix products that `run` cannot do without."""
    reads: Callable[[Any], float] | None = None
    """Given what `run` returned, the bytes that it had to read."""


@dataclass(frozen=True)
class Environment:
    """A peer's own virtual environment."""

    name: str
    requirements: tuple[str, ...]
    same: tuple[str, ...] = ()
    """Packages that must have the version that rljax runs on."""

    def pins(self) -> list[str]:
        return [*self.requirements, *(f"{name}=={version(name)}" for name in self.same)]


@dataclass(frozen=True)
class Contender:
    """One way to do a row's work. It runs in a fresh process, in a folder that the row's others share."""

    name: str
    """Its column. Of several with one name, the quickest stands."""
    function: str
    """`module:function` under `benchmarks`. Importing the module must not start JAX's back end."""
    arguments: tuple[Any, ...] = ()
    environment: Environment | None = None
    variant: str = ""


@dataclass(frozen=True)
class Row:
    name: str
    contenders: Sequence[Contender]
    """The targets are for the first."""
    target: float | None = None
    """Its rate as a multiple of the peer's; by default the table's."""
    share_target: float | None = None
    """Its rate as a share of the physical limit."""
    repeats: int = 3
    short: bool = False
    """Whether `--short` runs it."""
    long: bool = False
    """Whether only `--long` does."""


@dataclass(frozen=True)
class Table:
    name: str
    unit: str | None
    """What `Job.amount` counts. Without one, the table shows times in place of rates."""
    rows: Sequence[Row]
    peer: str | None = None
    """The contender that the others are compared with."""
    target: float | None = None
    mean_target: float | None = None
    """For the geometric mean over the rows."""
    compiles_as_fast: bool = False
    """Whether compiling as fast as the peer is a target too."""


NUMBA = Environment("numba", ("numba==0.68.1", "quantecon==0.13.1", "mabwiser==2.7.4"), same=("gymnasium",))
