"""Results as Markdown."""

import math
import statistics
from collections.abc import Iterable, Sequence

from benchmarks.harness.measuring import Timing, rate
from benchmarks.harness.results import Measured


def figure(value: float, digits: int = 3) -> str:
    """Round to a few digits, without an exponent unless it is tiny."""
    rounded = float(f"{value:.{digits}g}")
    return f"{value:.0e}" if 0 < abs(value) < 1e-3 else f"{rounded:,f}".rstrip("0").rstrip(".")


def with_prefix(value: float) -> str:
    thousands = min(max(int(math.log10(value) // 3), 0), 4)
    return figure(value / 1000**thousands) + ("", "k", "M", "G", "T")[thousands]


def markdown(lines: Sequence[dict[str, str]]) -> str:
    """Make a column of each key that has a value in some line."""
    titles = [title for title in lines[0] if any(line.get(title) for line in lines)]
    cells = [titles, ["---"] * len(titles), *([line.get(title, "") for title in titles] for line in lines)]
    return "\n".join(f"| {' | '.join(line)} |" for line in cells)


def mean_ratio(rows: Iterable[Measured]) -> float | None:
    ratios = [row.ratio for row in rows if row.ratio]
    return statistics.geometric_mean(ratios) if len(ratios) > 1 else None


def table(rows: Sequence[Measured]) -> str:
    kind = rows[0].table
    names = list(dict.fromkeys(name for row in rows for name in row.timings))
    facts = list(dict.fromkeys(fact for row in rows for fact in row.own["facts"]))
    title = f"{kind.unit} a second" if kind.unit else "Time"
    lines = [{title: row.row.name} | _cells(row, names, facts) for row in rows]
    if kind.mean_target and (mean := mean_ratio(rows)):
        lines.append({title: "Geometric mean", names[0]: f"{figure(mean)}×"})
    setups = list(dict.fromkeys(row.setup for row in rows))
    for line, row in zip(lines, rows, strict=False):
        line[title] += "†" * setups.index(row.setup)
    notes = (f"{'†' * number}Measured on {setup}." for number, setup in enumerate(setups))
    return f"{markdown(lines)}\n\n{' '.join(notes)}"


def _cells(row: Measured, names: Sequence[str], facts: Sequence[str]) -> dict[str, str]:
    def speed(timing: Timing) -> str:
        seconds = timing["seconds"]
        time = f"{figure(seconds)} s" if seconds >= 1 else f"{figure(1000 * seconds)} ms"
        ratio = f"{figure(rate(timing) / rate(row.peer))}×" if row.peer and timing is not row.peer else ""
        remarks = ", ".join(filter(None, [timing["variant"], ratio]))
        return (with_prefix(rate(timing)) if row.table.unit else time) + (f" ({remarks})" if remarks else "")

    pair = [row.own, row.peer] if row.peer else [row.own]
    return {
        **{name: speed(row.timings[name]) if name in row.timings else "" for name in names},
        "Of the limit": f"{figure(100 * row.share, 2)}%" if row.share else "",
        "Compile (s)": " / ".join(f"{timing['compile_seconds']:.1f}" for timing in pair),
        "Peak (GB)": " / ".join(f"{timing['peak_bytes'] / 1e9:.2f}" for timing in pair),
        **{
            fact: " / ".join(figure(timing["facts"][fact]) for timing in pair if fact in timing["facts"])
            for fact in facts
        },
    }
