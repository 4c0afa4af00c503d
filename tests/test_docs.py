"""The examples that users read must run.

A page's Python blocks and `rljax` commands run in order, in one empty folder. Two kinds of shell line cannot
run from inside a test: those that `.ci/run` runs itself, and benchmarks, which must say how long they take.
"""

import importlib
import re
import runpy
import shlex
from collections.abc import Iterator
from pathlib import Path

import nbclient
import nbformat
import pytest

from rljax import cli

ROOT = Path(__file__).parent.parent
PAGES = {
    path.relative_to(ROOT).as_posix(): path.read_text(encoding="utf-8")
    for path in sorted([ROOT / "README.md", ROOT / "CONTRIBUTING.md", *ROOT.glob("docs/**/*.md")])
}
NOTEBOOKS = sorted(ROOT.glob("notebooks/*.ipynb"))
BENCHMARK = re.compile(r"\.venv/bin/python (?:-m )?(benchmarks\S*).*# About \d+ (?:second|minute|hour)")


def examples(page: str) -> Iterator[tuple[str, str]]:
    """Yield ("python", block) and ("sh", line) in order. A `text` block is output."""
    for language, block in re.findall(r"^ *```(\S*)\n(.*?)^ *```", PAGES[page], re.S | re.M):
        assert language in ("python", "sh", "text"), f"{page} has a block that nothing would run."
        if language == "python":
            yield language, block
        elif language == "sh":
            yield from ((language, line) for line in block.replace("\\\n", " ").splitlines())


def runs_here(language: str, code: str) -> bool:
    return language == "python" or code.startswith("rljax ")


RUNNABLE = [page for page in PAGES if any(runs_here(*example) for example in examples(page))]
OTHER_LINES = [(page, example[1]) for page in PAGES for example in examples(page) if not runs_here(*example)]


@pytest.mark.slow
@pytest.mark.optimised
@pytest.mark.parametrize("page", RUNNABLE)
def test_a_pages_examples_run(page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    names = {"__name__": __name__}
    for language, code in examples(page):
        if language == "python":
            exec(compile(code, page, "exec"), names)
        elif runs_here(language, code):
            assert exit_status(shlex.split(code, comments=True)[1:]) == 0, code
    printed = capsys.readouterr().out
    assert printed
    assert not re.search(r"\bnan\b", printed)


def exit_status(arguments):
    try:
        return cli.main(arguments)
    except SystemExit as after_help:
        return after_help.code


def test_any_other_command_is_run_by_ci_or_is_a_benchmark():
    by_ci = (ROOT / ".ci/run").read_text().splitlines()
    # .ci/run takes the README's commands from the README.
    others = [line for page, line in OTHER_LINES if page != "README.md" and line not in by_ci]
    assert [line for line in others if not BENCHMARK.match(line)] == []


@pytest.mark.slow
@pytest.mark.parametrize(
    "name", sorted({found[1] for _, line in OTHER_LINES if (found := BENCHMARK.match(line))})
)
def test_a_benchmark_that_the_manual_names_loads(name, monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "benchmarks")  # As Python does for a script.
    loaded = runpy.run_path(str(ROOT / name)) if name.endswith(".py") else vars(importlib.import_module(name))
    assert loaded["__doc__"]


@pytest.mark.slow
@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.name)
def test_a_notebook_runs_and_draws(path, tmp_path):
    notebook = nbclient.execute(nbformat.read(path, as_version=4), cwd=tmp_path, kernel_name="python3")
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    assert any("image/png" in output.get("data", {}) for output in outputs)


def test_the_readme_links_to_every_page_and_notebook_and_to_nothing_missing():
    """MkDocs checks the links inside docs/."""
    linked = {
        ROOT / link
        for page in ("README.md", "CONTRIBUTING.md")
        for link in re.findall(r"\]\(([^)#:]+)[)#]", PAGES[page])
    }
    assert [path for path in linked if not path.exists()] == []
    assert {*ROOT.glob("docs/*.md"), *NOTEBOOKS} - linked == set()
