"""Tables for the terminal."""

from collections.abc import Sequence
from typing import Any


def aligned(rows: Sequence[Sequence[Any]], *, left: bool = False, gap: int = 2) -> str:
    """Line up columns on their right, or on their `left`."""
    cells = [list(map(str, row)) for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    pad = str.ljust if left else str.rjust
    return "\n".join((" " * gap).join(map(pad, row, widths)).rstrip() for row in cells)
