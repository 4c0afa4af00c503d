"""What pyproject.toml promises. `.ci/check-install` tries the built package."""

import ast
import re
import sys
import tomllib
from importlib.metadata import packages_distributions
from pathlib import Path

ROOT = Path(__file__).parent.parent
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
EXTRAS = PROJECT["optional-dependencies"]
FOR_USERS = [*EXTRAS["atari"], *EXTRAS["smax"], *EXTRAS["render"]]


def imported_packages():
    for path in ROOT.glob("rljax/**/*.py"):
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import):
                yield from (alias.name.split(".")[0] for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                yield node.module.split(".")[0]


def test_every_import_is_declared():
    declared = {re.match(r"[\w-]+", requirement)[0] for requirement in PROJECT["dependencies"] + FOR_USERS}
    providers = packages_distributions()
    foreign = set(imported_packages()) - sys.stdlib_module_names - {"rljax"}
    assert "jax" in foreign
    named = {name: {each.lower().replace("_", "-") for each in providers[name]} for name in foreign}
    assert [name for name in foreign if not named[name] & declared] == []


def test_the_tests_have_every_extra_that_users_can_ask_for():
    assert set(FOR_USERS) <= set(EXTRAS["test"])


def test_nothing_says_to_install_the_unrelated_package_of_this_name():
    patterns = "*.md", "docs/**/*.md", "notebooks/*.ipynb", "rljax/**/*.py"
    texts = {path: path.read_text(encoding="utf-8") for pattern in patterns for path in ROOT.glob(pattern)}
    assert [path for path, text in texts.items() if re.search(r"install ['\"]?rljax(?!-)", text)] == []
