"""What a sweep found."""

import dataclasses
import os
from typing import TYPE_CHECKING

import jax
import numpy as np
from jaxtyping import Float, Int

from rljax import plot
from rljax.config import check_name
from rljax.experiment.statistics import mean_interval
from rljax.faults import Faults
from rljax.loop import Policy
from rljax.plot.text import aligned

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


@dataclasses.dataclass(frozen=True, repr=False)
class Summary:
    """The scores over seeds, with one entry for each setting. It prints as a table."""

    agent: str
    steps: int
    mean: Float[np.ndarray, " settings"]
    stderr: Float[np.ndarray, " settings"]
    low: Float[np.ndarray, " settings"]
    """With `high`, the 95% Student's t interval of the mean."""
    high: Float[np.ndarray, " settings"]
    median: Float[np.ndarray, " settings"]
    seeds: Int[np.ndarray, " settings"]
    """Seeds that have a score."""
    failed: Int[np.ndarray, " settings"]
    """Seeds left out because of a fault."""
    cut_short: Int[np.ndarray, " settings"]
    """Evaluation episodes that had not ended at the evaluator's cap."""

    def __repr__(self) -> str:
        rows = [("agent", "steps", "seeds", "failed", "final return", "95% interval", "median")]
        for i, mean in enumerate(self.mean):
            interval = f"{self.low[i]:.5g} to {self.high[i]:.5g}" if self.seeds[i] > 1 else "undefined"
            counts = f"{self.steps:,}", str(self.seeds[i]), str(self.failed[i])
            rows.append((self.agent, *counts, f"{mean:.5g}", interval, f"{self.median[i]:.5g}"))
        lines = [aligned(rows)]
        if self.cut_short.any():
            lines.append(f"{self.cut_short.sum()} evaluation episodes were cut short.")
        return "\n".join(lines)


@dataclasses.dataclass(frozen=True, repr=False, eq=False)
class Results:
    """Scores, curves and final policies, as NumPy arrays by setting and seed."""

    seeds: Int[np.ndarray, " seeds"]
    scores: Float[np.ndarray, "settings seeds"]
    """The final policy's mean evaluation return; NaN for a seed with a fault."""
    metrics: dict[str, Float[np.ndarray, "settings seeds reports ..."]]
    report_steps: Int[np.ndarray, " reports"]
    by_episode: dict[str, Float[np.ndarray, "settings seeds episodes ..."]]
    """Empty unless asked for. An episode that a seed did not finish is NaN."""
    faults: Faults
    """Flags [settings, seeds]."""
    cut_short: Int[np.ndarray, "settings seeds"]
    policies: Policy
    """Every seed's policy: its `state` has the leading axes [settings, seeds]."""

    @property
    def steps(self) -> int:
        """Environment steps that each seed took."""
        return int(self.report_steps[-1])

    def policy(self, seed: int) -> Policy:
        """Return the final policy of the seed with this number."""
        if seed not in self.seeds:
            raise ValueError(
                f"seed must be one of {np.array2string(self.seeds, threshold=8)}, but got {seed!r}."
            )
        index = self.seeds.tolist().index(seed)
        return self.policies.replace(
            state=jax.tree.map(lambda x: jax.device_put(x[0, index]), self.policies.state)
        )

    def summary(self) -> Summary:
        mean, stderr, low, high, counted = mean_interval(self.scores)
        median = np.ma.median(np.ma.masked_invalid(self.scores), axis=-1).filled(np.nan)
        agent, failed = type(self.policies.agent).__name__, len(self.seeds) - counted
        return Summary(
            agent, self.steps, mean, stderr, low, high, median, counted, failed, self.cut_short.sum(-1)
        )

    def plot(
        self,
        path: str | os.PathLike[str] | None = None,
        *,
        metric: str = "episode_return",
        by_episode: bool | None = None,
        label: str | None = None,
        title: str | None = None,
        ax: "Axes | None" = None,
    ) -> "Figure":
        """Draw a metric's mean over the sound seeds with its 95% interval, and save it if given a path.

        The curve is by episode if the sweep recorded episodes, unless `by_episode` is false. It stops at
        the first episode that some seed did not finish, since the others are the quick ones.
        """
        by_episode = bool(self.by_episode) if by_episode is None else by_episode
        if by_episode and not self.by_episode:
            raise ValueError("This sweep recorded no episodes. Pass it by_episode=n.")
        source, sound = self.by_episode if by_episode else self.metrics, ~np.asarray(self.faults.any())[0]
        metric = check_name("metric", metric, source)
        if source[metric].ndim > 3:
            raise ValueError(f"Only a metric of single numbers can be drawn, but {metric!r} holds arrays.")
        curves, times, xlabel = source[metric][0, sound], self.report_steps, "environment steps"
        if by_episode:
            finished = np.cumprod(np.isfinite(source["episode_length"][0, sound]).all(0)).sum()
            curves, times, xlabel = curves[:, :finished], np.arange(1, finished + 1), "episode"
        band = mean_interval(curves, axis=0)
        label = label or f"{type(self.policies.agent).__name__}, {len(curves)} seeds"
        figure = plot.curve(
            times, band.mean, band.low, band.high,
            label=label, ylabel=metric.replace("_", " "), xlabel=xlabel, title=title, ax=ax,
        )  # fmt: skip
        if path is not None:
            figure.savefig(path, dpi=150)
        return figure

    def __repr__(self) -> str:
        return repr(self.summary())
