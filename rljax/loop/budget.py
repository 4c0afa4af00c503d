"""From a budget of steps to report windows of whole blocks."""

from typing import Any

import numpy as np
from jaxtyping import Int

from rljax.clock import MAX_STEPS
from rljax.config import INT32_MAX, check_count

DEFAULT_REPORTS = 50


def whole_blocks(steps: Any, block: int, block_name: str) -> int:
    steps = check_count("steps", steps, high=MAX_STEPS)
    if steps < block:
        raise ValueError(
            f"steps={steps} is less than one block of {block} steps ({block_name}). "
            f"Raise steps to at least {block}, or make the block smaller."
        )
    return steps // block


def windows(steps: Any, block: int, reports: Any) -> Int[np.ndarray, " reports"]:
    """Return the blocks in each window, as even as can be. There are at most as many windows as blocks."""
    blocks = whole_blocks(steps, block, "num_envs * unroll")
    reports = min(check_count("reports", reports), blocks)
    if blocks > reports * INT32_MAX:
        raise ValueError(f"A report covers at most {INT32_MAX:,} blocks. Raise reports, or lower steps.")
    return np.diff([blocks * report // reports for report in range(reports + 1)]).astype(np.int32)


def episodes(by_episode: Any) -> int | None:
    return None if by_episode is None else check_count("by_episode", by_episode, high=10**8)
