"""Tables for the terminal and for notebooks."""

import html
from collections.abc import Sequence
from typing import Any


def aligned(rows: Sequence[Sequence[Any]], *, left: bool = False, gap: int = 2) -> str:
    """Line up columns on their right, or on their `left`."""
    cells = [list(map(str, row)) for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    pad = str.ljust if left else str.rjust
    return "\n".join((" " * gap).join(map(pad, row, widths)).rstrip() for row in cells)


def html_table(rows: Sequence[Sequence[Any]], notes: Sequence[str] = ()) -> str:
    """The first row is the heading. Every cell stays text, also to a notebook's MathJax."""

    def line(tag: str, cells: Sequence[Any]) -> str:
        return "".join(f"<{tag}>{html.escape(str(cell))}</{tag}>" for cell in cells)

    body = "".join(f"<tr>{line('td', row)}</tr>" for row in rows[1:])
    table = f"<table><thead><tr>{line('th', rows[0])}</tr></thead><tbody>{body}</tbody></table>"
    return f'<div class="tex2jax_ignore mathjax_ignore">{table}{line("p", notes)}</div>'
