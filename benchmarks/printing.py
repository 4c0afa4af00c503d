"""Markdown tables on standard output, for the scripts that score rather than time."""

import os
import platform
from importlib.metadata import version


def describe_setup(*packages: str) -> None:
    versions = ", ".join(f"{name} {version(name)}" for name in packages)
    print(f"{versions}, Python {platform.python_version()}, cores {os.cpu_count()} {platform.machine()}")


def row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def header(*titles: str) -> None:
    print()
    row(*titles)
    row(*["---"] * len(titles))
