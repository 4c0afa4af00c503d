"""The command that runs the benchmark."""

import importlib
import math
import os
import platform
import re
import sys
import time
from pathlib import Path

import tyro

from benchmarks import FAMILIES, limits
from benchmarks.harness import Row, Table, gaps, page
from benchmarks.harness.measuring import ROOT, ContenderError, Workers
from benchmarks.harness.results import Results, describe_setup

PAGE, CHART = ROOT / "docs" / "performance.md", ROOT / "docs" / "performance.png"
PUBLISHED = ROOT / "benchmarks" / "results.jsonl"


def all_tables() -> list[Table]:
    return [table for name in FAMILIES for table in importlib.import_module(f"benchmarks.{name}").TABLES]


def main(
    *,
    short: bool = False,
    long: bool = False,
    only: str = "",
    resume: bool = False,
    minutes: float = math.inf,
    out: Path | None = None,
    machine: str = f"{os.cpu_count()} cores of {platform.machine()}",
    publish: bool = False,
) -> int:
    """Time rljax beside its peers, and print the tables. Run it on an idle machine.

    Args:
        short: Run a few rows of each family, and no peer that needs an environment of its own.
        long: Add the rows that take minutes or gigabytes.
        only: Run only the rows whose "TABLE: ROW" matches this regular expression.
        resume: Skip the rows that the results already have from this setup.
        minutes: Begin no row after this long.
        out: The file of results. By default build/benchmark.jsonl, or benchmark-short.jsonl beside it.
        machine: How the tables describe this machine.
        publish: Keep the results in benchmarks/results.jsonl, and put their tables in docs/performance.md.
    """
    if publish and (short or out):
        sys.exit("--publish keeps whole rows in benchmarks/results.jsonl. Leave out --short and --out.")
    path = PUBLISHED if publish else out or ROOT / "build" / f"benchmark{'-short' * short}.jsonl"
    tables, results, setup = all_tables(), Results(path), describe_setup(machine)
    chosen = [
        (table, row)
        for table in tables
        for row in table.rows
        if (row.short if short else long or not row.long)
        and re.search(only, f"{table.name}: {row.name}", re.I)
    ]
    if not chosen:
        sys.exit(f"No row matches {only!r}. The tables are: {'; '.join(table.name for table in tables)}.")
    yardsticks = [x for x in limits.BOUNDS.values() if x not in chosen and not results.has(*x, setup)]
    due = [x for x in (*yardsticks, *chosen) if not (resume and results.has(*x, setup))]
    failures = measure(due, results, setup, 60 * minutes, peers=not short)

    found = page.measured(tables, results)
    sections = page.sections(found)
    if publish:
        PAGE.write_text(page.filled(PAGE.read_text(encoding="utf-8"), sections), encoding="utf-8")
        gaps.draw(gaps.goals(found), CHART)
    else:
        print(*(f"## {name}\n\n{text}\n" for name, text in sections.items()), sep="\n")
    print(f"The results are in {path}.", file=sys.stderr)
    return 1 if failures else 0


def measure(due: list[tuple[Table, Row]], results: Results, setup: str, seconds: float, peers: bool) -> int:
    """Return how many rows failed. One that does is reported, and the rest still run."""
    began, failures = time.monotonic(), 0
    with Workers() as workers:
        for number, (table, row) in enumerate(due, start=1):
            if (elapsed := time.monotonic() - began) >= seconds:
                print(f"{len(due) - number + 1} rows are left for --resume.", file=sys.stderr)
                break
            print(f"[{number}/{len(due)}, {elapsed:.0f} s] {table.name}: {row.name}", file=sys.stderr)
            try:
                results.add(table, row, setup, workers.time_row(row, peers=peers))
            except ContenderError as error:
                print(error, file=sys.stderr)
                failures += 1
    return failures


if __name__ == "__main__":
    sys.exit(tyro.cli(main))
