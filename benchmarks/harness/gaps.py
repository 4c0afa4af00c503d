"""How far each row is from its target, and from the physical limit."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from benchmarks.harness.results import Measured
from benchmarks.harness.tables import figure, markdown, mean_ratio

_FURTHEST = 8


class Goal(NamedTuple):
    name: str
    against: str
    measured: float
    target: float
    named: bool
    """Whether it asks for more than to match the peer."""

    @property
    def reached(self) -> float:
        return self.measured / self.target


def goals(tables: Sequence[Sequence[Measured]]) -> list[Goal]:
    """Return the named targets and any others that are missed, with the furthest from being met first."""
    found = (goal for rows in tables for goal in _goals(rows))
    return sorted((goal for goal in found if goal.named or goal.reached < 1), key=lambda goal: goal.reached)


def _goals(rows: Sequence[Measured]) -> Iterator[Goal]:
    table = rows[0].table
    peer = table.peer or ""
    if table.mean_target and (mean := mean_ratio(rows)):
        yield Goal(f"{table.name}: geometric mean", peer, mean, table.mean_target, True)
    for measured in rows:
        row, name = measured.row, f"{table.name}: {measured.row.name}"
        if measured.ratio and (target := row.target or table.target):
            yield Goal(name, peer, measured.ratio, target, target != 1)
        if measured.share and row.share_target:
            yield Goal(name, "the limit", measured.share, row.share_target, True)
        if measured.peer and table.compiles_as_fast:
            lead = measured.peer["compile_seconds"] / measured.own["compile_seconds"]
            yield Goal(name, f"{peer}'s compiling", lead, 1, False)


def to_targets(found: Sequence[Goal]) -> str:
    return markdown(
        [
            {
                "Work": goal.name,
                "Against": goal.against,
                "Measured": f"{figure(goal.measured)}×",
                "Target": f"{figure(goal.target)}×",
                "Met": "yes" if goal.reached >= 1 else "**no**",
            }
            for goal in found
        ]
    )


def to_limits(tables: Sequence[Sequence[Measured]]) -> str:
    bounded = sorted((row for rows in tables for row in rows if row.share), key=lambda row: row.share or 0)
    return markdown(
        [
            {
                "Work": f"{row.table.name}: {row.row.name}",
                "Limit": "arithmetic" if row.own["flops"] else "memory",
                "Of the limit": f"{row.share:.1%}",
            }
            for row in bounded[:_FURTHEST]
        ]
    )


def draw(found: Sequence[Goal], path: Path) -> None:
    """Draw each named target as a mark, on a bar for what was measured."""
    from matplotlib.figure import Figure

    shown = [goal for goal in found if goal.named and goal.against != "the limit"]
    picture = Figure(figsize=(10, 1 + 0.3 * len(shown)), layout="constrained")
    ax, places = picture.subplots(), range(len(shown))
    colours = ["tab:blue" if goal.reached >= 1 else "tab:orange" for goal in shown]
    ax.barh(places, [goal.measured - 1 for goal in shown], left=1, color=colours)
    ax.plot([goal.target for goal in shown], places, "k|", markersize=14, markeredgewidth=2, label="target")
    ax.set_yticks(places, [f"{goal.name} ({goal.against})" for goal in shown])
    ax.set(xscale="log", xlabel="times as fast as the peer")
    ax.xaxis.set_major_formatter("{x:g}×")
    ax.legend()
    picture.savefig(path, dpi=80)
