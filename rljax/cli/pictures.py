"""Where a command saves its picture."""

import itertools
import os
import re
from pathlib import Path

from rljax.config import check_name


def destination(given: Path | None, title: str) -> Path:
    """Return `given`, or a new file here named after `title`. Refuse now what would fail after the work."""
    stem = re.sub(r"[^\w.-]", "-", title)
    candidates = (Path(f"{stem}-{n}.png" if n > 1 else f"{stem}.png") for n in itertools.count(1))
    picture = given or next(path for path in candidates if not path.exists())
    check_name("picture format", picture.suffix, (".png", ".pdf", ".svg", ".jpg"))
    if picture.is_dir() or not picture.parent.is_dir() or not os.access(picture.parent, os.W_OK):
        raise ValueError(
            f"Cannot write {picture}. Give --plot a file in a folder that exists and is writable."
        )
    return picture
