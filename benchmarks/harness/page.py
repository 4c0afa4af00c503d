"""Filling a page. What stands between `<!-- NAME -->` and `<!-- end -->` is made from the results."""

import re
from collections.abc import Sequence

from benchmarks.harness import Table, gaps, tables
from benchmarks.harness.results import Measured, Results

_SLOT = re.compile(r"^<!-- (?P<name>.+?) -->\n(?s:.*?)^<!-- end -->$", re.MULTILINE)


def measured(kinds: Sequence[Table], results: Results) -> list[list[Measured]]:
    return [rows for kind in kinds if (rows := list(results.of(kind)))]


def sections(found: Sequence[Sequence[Measured]]) -> dict[str, str]:
    made = {rows[0].table.name: tables.table(rows) for rows in found}
    if goals := gaps.goals(found):
        made["Gaps to the targets"] = gaps.to_targets(goals)
    if any(row.share for rows in found for row in rows):
        made["Gaps to the limits"] = gaps.to_limits(found)
    return made


def filled(page: str, made: dict[str, str]) -> str:
    """A table that has no results keeps what it holds."""

    def fill(slot: re.Match[str]) -> str:
        name = slot["name"]
        return f"<!-- {name} -->\n\n{made[name]}\n\n<!-- end -->" if name in made else slot[0]

    return _SLOT.sub(fill, page)
