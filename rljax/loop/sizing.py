"""Refusing a run that is too large for memory, with the setting that would help most."""

import contextlib
import dataclasses
from collections.abc import Callable, Iterator
from typing import Any

import jax

from rljax import placement


def check_fits(run: Any, budget: float, agent: Any, outline: Callable[[Any], Any]) -> None:
    """`run` may be shapes alone, and `outline(agent)` gives the shapes of a run of another agent."""
    size = placement.bytes_in(run)
    if size <= budget:
        return
    savings = {"by_episode": placement.bytes_in(run.diary) / 2}
    for name, smaller in _halved(agent):
        with contextlib.suppress(ValueError):
            savings[name] = size - placement.bytes_in(outline(smaller))
    name = max(savings, key=savings.__getitem__)
    path, _ = max(jax.tree.leaves_with_path(run), key=lambda named: placement.bytes_in(named[1]))
    advice = (
        f"Its largest array is run{jax.tree_util.keystr(path)}. Use a smaller network, table or environment."
    )
    raise too_large("One run", size, budget, f"Lower {name}." if savings[name] > size / 8 else advice)


def too_large(what: str, size: float, budget: float, advice: str) -> MemoryError:
    return MemoryError(f"{what} needs {_amount(size)}, but {_amount(budget)} can be used here. {advice}")


def _amount(size: float) -> str:
    return f"{size / 1e9:,.1f} GB" if size >= 1e9 else f"{size / 1e6:,.3g} MB"


def _halved(agent: Any, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Halve each whole-number setting in turn, those of an agent within it included."""
    for field in dataclasses.fields(agent) if dataclasses.is_dataclass(agent) else ():
        value = getattr(agent, field.name)
        options = (
            _halved(value, f"{prefix}{field.name}.")
            if hasattr(value, "learn") or hasattr(value, "reward")
            else iter(())
        )
        for name, smaller in [(prefix + field.name, value // 2)] if type(value) is int else options:
            with contextlib.suppress(ValueError):
                yield name, dataclasses.replace(agent, **{field.name: smaller})
