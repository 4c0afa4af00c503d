"""When a sweep reports, counted in blocks."""

from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Int

from rljax.clock import MAX_STEPS
from rljax.config import check_count
from rljax.loop import budget

MAX_REPORTS = 10**6


class Timetable(NamedTuple):
    steps: int
    reports: int
    eval_every: int | None

    @staticmethod
    def of(steps: Any, reports: Any, eval_every: Any) -> "Timetable":
        steps = check_count("steps", steps, high=MAX_STEPS)
        if eval_every is None:
            return Timetable(
                steps, check_count("reports", budget.DEFAULT_REPORTS if reports is None else reports), None
            )
        if reports is not None:
            raise ValueError("With eval_every, each evaluation is a report. Pass that or reports, not both.")
        eval_every = check_count("eval_every", eval_every, high=MAX_STEPS)
        return Timetable(steps, -(-steps // eval_every), eval_every)

    def ends(self, block: int) -> Int[np.ndarray, " reports"]:
        """Return the blocks that have passed at each report."""
        blocks = budget.whole_blocks(self.steps, block, "num_envs * unroll")
        if min(self.reports, blocks) > MAX_REPORTS:
            advice = "Raise eval_every" if self.eval_every else "Lower reports"
            raise ValueError(f"A sweep makes at most {MAX_REPORTS:,} reports. {advice}.")
        if self.eval_every is None:
            return np.cumsum(budget.windows(self.steps, block, self.reports), dtype=np.int64)
        period = max(self.eval_every, block)
        return np.unique([*np.arange(period, self.steps + 1, period) // block, blocks]).astype(np.int64)


def continued(
    ends: Int[np.ndarray, " reports"], made: Int[np.ndarray, " made"], reached: int
) -> Int[np.ndarray, " reports"]:
    """Keep the reports already `made`, and take from `ends` those that no run has passed."""
    return np.concatenate([made, ends[(ends > made.max(initial=0)) & (ends >= reached)]])
