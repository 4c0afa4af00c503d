"""Where a command saves its picture."""

import itertools
import os
import re
from collections.abc import Sequence
from pathlib import Path

from rljax.config import check_name


def destination(given: Path | None, title: str) -> Path:
    """Return `given`, or a new file here named after `title`. Refuse now what would fail after the work."""
    stem = re.sub(r"[^\w.-]", "-", title)
    candidates = (Path(f"{stem}-{n}.png" if n > 1 else f"{stem}.png") for n in itertools.count(1))
    picture = given or next(path for path in candidates if not path.exists())
    check_writable(picture, "--plot", (".png", ".pdf", ".svg", ".jpg"))
    return picture


def check_writable(file: Path, flag: str, formats: Sequence[str] = ()) -> None:
    if formats:
        check_name("picture format", file.suffix, formats)
    if file.is_dir() or not file.parent.is_dir() or not os.access(file.parent, os.W_OK):
        raise ValueError(f"Cannot write {file}. Give {flag} a file in a folder that exists and is writable.")
