"""The examples that users read must run."""

import re
from pathlib import Path

import nbclient
import nbformat
import pytest

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parent.parent
PAGES = {
    path.name: path.read_text(encoding="utf-8") for path in [ROOT / "README.md", *ROOT.glob("docs/*.md")]
}
EXAMPLES = {name: re.findall(r"^```python\n(.*?)^```", text, re.S | re.M) for name, text in PAGES.items()}


@pytest.mark.parametrize("page", sorted(name for name, blocks in EXAMPLES.items() if blocks))
def test_a_pages_examples_run(page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    exec(compile("\n".join(EXAMPLES[page]), page, "exec"), {"__name__": __name__})
    printed = capsys.readouterr().out
    assert printed
    assert not re.search(r"\bnan\b", printed)


@pytest.mark.parametrize("path", sorted(ROOT.glob("notebooks/*.ipynb")), ids=lambda path: path.name)
def test_a_notebook_runs_and_draws(path, tmp_path):
    notebook = nbclient.execute(nbformat.read(path, as_version=4), cwd=tmp_path, kernel_name="python3")
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    assert any("image/png" in output.get("data", {}) for output in outputs)
