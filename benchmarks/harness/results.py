"""The file of results: a line of JSON for each row, which names the setup that measured it."""

import json
import platform
from collections.abc import Iterator
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

from benchmarks import limits
from benchmarks.harness import Row, Table
from benchmarks.harness.measuring import Timing, rate


def describe_setup(machine: str) -> str:
    versions = (f"{name} {version(name)}" for name in ("jax", "flax", "numpy"))
    return ", ".join([machine, f"Python {platform.python_version()}", *versions])


@dataclass(frozen=True)
class Measured:
    """A row with its timings."""

    table: Table
    row: Row
    setup: str
    timings: dict[str, Timing]
    share: float | None
    """How near the first contender comes to the physical limit."""

    @property
    def own(self) -> Timing:
        return self.timings[self.row.contenders[0].name]

    @property
    def peer(self) -> Timing | None:
        return self.timings.get(self.table.peer or "")

    @property
    def ratio(self) -> float | None:
        return self.peer and rate(self.own) / rate(self.peer)


class Results:
    def __init__(self, path: Path) -> None:
        self._path = path
        records = map(json.loads, path.read_text(encoding="utf-8").splitlines()) if path.exists() else ()
        self._records: dict[tuple[str, str], Any] = {(x["table"], x["row"]): x for x in records}

    def has(self, table: Table, row: Row, setup: str) -> bool:
        return self._records.get((table.name, row.name), {}).get("setup") == setup

    def add(self, table: Table, row: Row, setup: str, timings: dict[str, Timing]) -> None:
        """Save at once, so that an interruption loses only the row in hand."""
        record = {"table": table.name, "row": row.name, "setup": setup, "timings": timings}
        self._records[table.name, row.name] = json.loads(json.dumps(record), parse_float=_rounded)
        draft = self._path.with_name(f"{self._path.name}.draft")
        draft.parent.mkdir(parents=True, exist_ok=True)
        lines = (json.dumps(record, ensure_ascii=False) + "\n" for record in self._records.values())
        draft.write_text("".join(lines), encoding="utf-8")
        draft.replace(self._path)

    def of(self, table: Table) -> Iterator[Measured]:
        for row in table.rows:
            if record := self._records.get((table.name, row.name)):
                setup, timings = record["setup"], record["timings"]
                yield Measured(
                    table, row, setup, timings, self._share(timings[row.contenders[0].name], setup)
                )

    def _share(self, timing: Timing, setup: str) -> float | None:
        least = [
            timing[figure] / rate(self._records[table.name, row.name]["timings"][row.contenders[0].name])
            for figure, (table, row) in limits.BOUNDS.items()
            if timing[figure] and self.has(table, row, setup)
        ]
        return max(least) / timing["seconds"] if least else None


def _rounded(number: str) -> float:
    return float(f"{float(number):.5g}")
