"""The benchmark works. What it measures is not asserted."""

import importlib.util
import json
import subprocess
import sys

import pytest

from benchmarks import limits
from benchmarks.__main__ import all_tables
from benchmarks.harness import Contender, Row, Table, gaps, page
from benchmarks.harness.measuring import ROOT, ContenderError, Workers
from benchmarks.harness.results import Results

ROW = Row("Work", [Contender("Ours", "a:b"), Contender("Theirs", "a:c")], target=4, share_target=0.2)
TABLE = Table("Example", "Steps", [ROW], "Theirs")


def timing(seconds, amount=6000, flops=0):
    figures = {"seconds": seconds, "amount": amount, "flops": flops, "bytes": 0}
    return figures | {"compile_seconds": 1.0, "peak_bytes": 5e8, "facts": {}, "variant": ""}


@pytest.fixture
def results(tmp_path):
    """Three times the peer's rate, and 50 operations a second on a machine that can do 200."""
    written = Results(tmp_path / "results.jsonl")
    written.add(*limits.BOUNDS["flops"], "here", {"Rate": timing(2, amount=400)})
    written.add(TABLE, ROW, "here", {"Ours": timing(2, flops=100), "Theirs": timing(6)})
    return Results(tmp_path / "results.jsonl")


def test_a_table_fills_its_slot_and_no_other(results):
    text = "Before\n<!-- Example -->\nold\n<!-- end -->\n<!-- Unmeasured -->\nkept\n<!-- end -->\n"
    filled = page.filled(text, page.sections(page.measured([TABLE], results)))
    assert "| Work | 3k (3×) | 1k | 25% | 1.0 / 1.0 | 0.50 / 0.50 |\n\nMeasured on here." in filled
    assert "old" not in filled
    assert filled.endswith("<!-- Unmeasured -->\nkept\n<!-- end -->\n")


def test_gaps_are_ranked_with_the_worst_first(results):
    found = gaps.goals(page.measured([TABLE], results))
    assert [(goal.against, goal.reached) for goal in found] == [("Theirs", 0.75), ("the limit", 1.25)]


def test_another_machines_figures_are_neither_resumed_nor_used_as_a_limit(results):
    assert results.has(TABLE, ROW, "here")
    assert not results.has(TABLE, ROW, "there")
    results.add(TABLE, ROW, "there", {"Ours": timing(2, flops=100)})
    assert next(results.of(TABLE)).share is None


def test_rows_have_distinct_names_and_contenders_that_exist():
    rows = [(table.name, row) for table in all_tables() for row in table.rows]
    assert len({(name, row.name) for name, row in rows}) == len(rows)
    for function in {contender.function for _, row in rows for contender in row.contenders}:
        module, name = function.split(":")
        with open(importlib.util.find_spec(f"benchmarks.{module}").origin, encoding="utf-8") as source:
            assert f"\ndef {name}(" in source.read()


def test_a_contender_that_fails_says_why_and_the_next_still_runs():
    with Workers() as workers:
        with pytest.raises(ContenderError, match="takes 1 positional argument"):
            workers.time_row(Row("Broken", [Contender("Ours", "commands:command", (1, 2))]))
        timings = workers.time_row(Row("Sound", [Contender("Ours", "commands:command", ("--help",))]))
    assert timings["Ours"]["seconds"] > 0


@pytest.mark.slow
def test_the_short_version_runs_and_resumes(tmp_path):
    out = tmp_path / "short.jsonl"
    command = [sys.executable, "-m", "benchmarks", "--short", "--resume", "--out", out]
    printed = subprocess.run(command, cwd=ROOT, stdout=subprocess.PIPE, text=True, check=True).stdout
    written = out.read_text(encoding="utf-8")
    done = {(record["table"], record["row"]) for record in map(json.loads, written.splitlines())}
    short = {(table.name, row.name) for table in all_tables() for row in table.rows if row.short}
    assert short <= done
    assert all(f"## {table}\n" in printed for table, _ in short)
    subprocess.run(command, cwd=ROOT, check=True)
    assert out.read_text(encoding="utf-8") == written
