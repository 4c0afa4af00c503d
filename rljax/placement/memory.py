"""How much memory the runs may take."""

import contextlib
import functools
import math
from pathlib import Path
from typing import Any

import jax
import psutil

_MEMORY_SHARE = 0.7  # Of the device, for the runs. The rest is for the compiler, and everything else.
_LIMIT_FILES = {"": "memory.max", "memory": "memory.limit_in_bytes"}  # Control groups, versions 2 and 1.


def bytes_in(tree: Any) -> int:
    return sum(leaf.size * leaf.dtype.itemsize for leaf in jax.tree.leaves(tree))


def memory_budget(device: Any = None) -> float:
    """Return the bytes that the runs may take on a device, by default the first."""
    limit = ((device or jax.local_devices()[0]).memory_stats() or {}).get("bytes_limit")
    return _MEMORY_SHARE * limit if limit else host_memory_budget()


def host_memory_budget() -> float:
    return _MEMORY_SHARE * min(psutil.virtual_memory().total, *_container_limits(), math.inf)


@functools.cache
def _container_limits(root: Path = Path("/")) -> list[int]:
    """Read the limits that Docker or Slurm set, on this control group and on those above it."""
    limits = []
    with contextlib.suppress(OSError):
        for line in (root / "proc/self/cgroup").read_text().splitlines():
            _, controller, group = line.split(":", 2)
            for level in (Path(group), *Path(group).parents) if controller in _LIMIT_FILES else ():
                file = root / "sys/fs/cgroup" / controller / level.relative_to("/") / _LIMIT_FILES[controller]
                with contextlib.suppress(OSError, ValueError):  # No limit is written "max".
                    limits.append(int(file.read_text()))
    return limits
