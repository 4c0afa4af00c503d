"""What a sweep found."""

import dataclasses
import functools
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from jaxtyping import Float, Int

from rljax.config import check_name
from rljax.experiment import frames, joining, labels, pictures, selecting, statistics, summaries
from rljax.experiment.grids import changed_env
from rljax.experiment.labels import Setting
from rljax.experiment.selecting import Selector
from rljax.experiment.statistics import STATISTICS, Estimate
from rljax.experiment.summaries import Ranges, Summary
from rljax.experiment.trials import Trial
from rljax.faults import Faults
from rljax.keys import Seed
from rljax.loop import Policy, Run
from rljax.storage.folders import Arrays, Location, locate

if TYPE_CHECKING:
    import pandas
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


@dataclasses.dataclass(frozen=True, repr=False, eq=False)
class Results:
    """Scores, curves and final policies, as NumPy arrays by setting and seed.

    Where settings differ in their metrics, seeds or number of reports, the gaps are NaN.
    """

    trials: tuple[Trial, ...]

    @property
    def settings(self) -> list[Setting]:
        """Each setting's values on the grid, with its `agent` and `env` if there are several."""
        return labels.distinguishing(self._whole_settings)

    @property
    def labels(self) -> list[str]:
        return [
            labels.label(x) or str(whole["agent"])
            for x, whole in zip(self.settings, self._whole_settings, strict=True)
        ]

    @functools.cached_property
    def seeds(self) -> Int[np.ndarray, " seeds"]:
        every = np.concatenate([trial.seeds for trial in self.trials])
        return every[np.sort(np.unique(every, return_index=True)[1])]

    @functools.cached_property
    def scores(self) -> Float[np.ndarray, "settings seeds"]:
        """The final policy's mean evaluation return; NaN for a run with a fault."""
        return self._stacked("score")

    @functools.cached_property
    def metrics(self) -> dict[str, Float[np.ndarray, "settings seeds reports ..."]]:
        return self._branch("metrics/")

    @functools.cached_property
    def by_episode(self) -> dict[str, Float[np.ndarray, "settings seeds episodes ..."]]:
        """Empty unless asked for. An episode that a run did not finish is NaN."""
        return self._branch("by_episode/")

    @functools.cached_property
    def faults(self) -> Faults:
        """Flags [settings, seeds]."""
        return Faults(**self._branch("faults/"))

    @functools.cached_property
    def cut_short(self) -> Int[np.ndarray, "settings seeds"]:
        return self._stacked("cut_short")

    @functools.cached_property
    def report_steps(self) -> Int[np.ndarray, "*settings reports"]:
        """The steps at each report, with a row for each setting if different blocks make them differ."""
        longest = max(len(trial.report_steps) for trial in self.trials)
        rows = np.array(
            [np.pad(x.report_steps, (0, longest - len(x.report_steps)), "edge") for x in self.trials]
        )
        return rows[0] if (rows == rows[0]).all() else rows

    @property
    def steps(self) -> Any:
        """The environment steps of each run: one number, or one for each setting if they differ."""
        steps = np.array([trial.steps for trial in self.trials])
        return int(steps[0]) if (steps == steps[0]).all() else steps

    def select(self, setting: Selector | None = None, /, **values: Any) -> "Results":
        """Keep some settings, by position, name or values: `select(agent="PPO", gamma=0.99)`."""
        if setting is not None:
            return Results(
                tuple(self.trials[i] for i in selecting.matching(self._whole_settings, setting))
            ).select(**values)
        return self.select(values) if values else self

    @staticmethod
    def join(sweeps: "Sequence[Results] | Mapping[str, Results]") -> "Results":
        """Put sweeps side by side. If any settings are named alike, the axis `sweep` tells them apart."""
        named = sweeps if isinstance(sweeps, Mapping) else {f"sweep {i + 1}": x for i, x in enumerate(sweeps)}
        if not named or not all(isinstance(results, Results) for results in named.values()):
            raise TypeError("join takes a list or a dict of Results.")
        return Results(joining.joined({str(name): results.trials for name, results in named.items()}))

    def best(self, statistic: str = "mean") -> Setting:
        """Return the setting that scores highest.

        A failed run counts as the lowest score or training return of any run, and a setting wins with most
        of its runs failed only if all are so.
        """
        return self.settings[self._best(statistic)]

    def policy(self, seed: int, setting: Selector | None = None) -> Policy:
        """Return the final policy of the seed with this number, by default under the best setting."""
        return self._trial(setting).policy(seed)

    def run(self, seed: int, setting: Selector | None = None) -> Run:
        """Return a whole run, to evaluate or `resume`. The sweep needs `keep="run"` or a checkpoint."""
        return self._trial(setting).run(seed)

    def evaluate(
        self, key: Seed, env: Any = None, *, episodes: int = 100, explore: bool = False, **env_params: Any
    ) -> "Results":
        """Score every final policy afresh by its mean return, on its own environment or on `env`.

        Keywords set that one's parameters. The axis `env.scored_on` then says what was changed.
        """
        trials = []
        for trial in self.trials:
            task = changed_env(trial.recipes["env"].value if env is None else env, env_params)
            changes = {} if env is None else {"env": labels.env_name(env)}
            changed = labels.label(changes | {name: labels.plain(x) for name, x in env_params.items()})
            trial = trial.evaluated(key, task, episodes, explore)
            trials.append(trial.relabelled({"env.scored_on": changed}) if changed else trial)
        return Results(tuple(trials))

    def summary(self, statistic: str = "mean", *, interval: str | None = None) -> Summary:
        """Tabulate the "mean", "median" or "iqm" over seeds with its 95% interval.

        `interval` is "bootstrap", or for the mean "t", which is then the default.
        """
        return summaries.by_setting(self.trials, statistic, interval)

    def aggregate(self, statistic: str = "iqm", *, ranges: Ranges | None = None) -> Summary:
        """Tabulate each setting over all environments, with a bootstrap that resamples seeds within each.

        `ranges` gives each environment's scores that count as 0 and 1, such as a random and an expert
        policy's. By default they are the lowest and the highest score of any run on it.
        """
        return summaries.over_environments(self.trials, statistic, ranges)

    def probability_of_improvement(self, first: Selector, second: Selector) -> Estimate:
        """Estimate the chance that a run of one setting beats a run of another, over all environments."""
        sides = []
        for selector in (first, second):
            chosen = selecting.matching(self._whole_settings, selector, exactly=True)
            row, *others = summaries.crossed([self.trials[i] for i in chosen]).values()
            if others:
                raise ValueError(
                    f"{selector!r} fits {1 + len(others)} settings on each environment. Name one."
                )
            sides.append(row)
        if max(map(len, sides)) > 1 and sides[0].keys() != sides[1].keys():
            raise ValueError(f"{first!r} and {second!r} were not run on the same environments.")
        return statistics.probability_of_improvement(
            *([row[task].scores for task in sorted(row)] for row in sides)
        )

    def to_frame(self, rows: str = "report") -> "pandas.DataFrame":
        """Return one row for each setting, seed and "report" or "episode"; or for each setting and "seed"."""
        return frames.to_frame(self.trials, check_name("rows", rows.removesuffix("s"), frames.ROWS))

    def plot(
        self,
        path: Location | None = None,
        *,
        metric: str = "episode_return",
        statistic: str = "mean",
        by_episode: bool | None = None,
        label: str | None = None,
        title: str | None = None,
        ax: "Axes | None" = None,
    ) -> "Figure":
        """Draw a metric over each setting's sound seeds, with the 95% interval. Save it if given a path.

        A curve is by episode if the sweep recorded that metric so, unless `by_episode` is false. It stops at
        the first episode that some seed did not finish, since the others are the quick ones.
        """
        if by_episode is None:
            by_episode = all(f"by_episode/{metric}".lower() in map(str.lower, x.arrays) for x in self.trials)
        statistic = check_name("statistic", statistic, STATISTICS)
        return _saved(
            pictures.learning_curves(self.trials, metric, statistic, by_episode, label, title, ax), path
        )

    def plot_sensitivity(
        self,
        axis: str,
        path: Location | None = None,
        *,
        statistic: str = "mean",
        title: str | None = None,
        ax: "Axes | None" = None,
    ) -> "Figure":
        """Draw the score against one axis of the grid, with a line for each combination of the others."""
        axis = check_name("axis of the grid", axis, labels.axes(self._whole_settings))
        statistic = check_name("statistic", statistic, STATISTICS)
        return _saved(pictures.sensitivity(self.trials, axis, statistic, title, ax), path)

    def __repr__(self) -> str:
        return repr(self.summary())

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()

    @property
    def _whole_settings(self) -> list[Setting]:
        return [trial.setting for trial in self.trials]

    def _trial(self, setting: Selector | None) -> Trial:
        return self.trials[
            self._best("mean") if setting is None else selecting.only(self._whole_settings, setting)
        ]

    def _best(self, statistic: str) -> int:
        statistic = check_name("statistic", statistic, STATISTICS)
        seen = [x.arrays[name] for x in self.trials for name in ("score", "metrics/episode_return")]
        lowest = min(
            values.min(where=np.isfinite(values), initial=np.finfo(np.float32).max) for values in seen
        )
        ranks = []
        for trial in self.trials:
            value = statistics.value_of(statistic, np.nan_to_num(trial.scores, nan=lowest))
            ranks.append(((failed := np.isnan(trial.scores).mean()) <= 0.5, value, -failed))
        return ranks.index(max(ranks))

    def _branch(self, prefix: str) -> Arrays:
        names = dict.fromkeys(
            name for trial in self.trials for name in trial.arrays if name.startswith(prefix)
        )
        return {name.removeprefix(prefix): self._stacked(name) for name in names}

    def _stacked(self, name: str) -> np.ndarray:
        present = [
            (i, trial, trial.arrays[name]) for i, trial in enumerate(self.trials) if name in trial.arrays
        ]
        rank, dtype = max(x.ndim for _, _, x in present), present[0][2].dtype
        present = [(i, trial, x.reshape(x.shape + (1,) * (rank - x.ndim))) for i, trial, x in present]
        shape = len(self.trials), len(self.seeds), *np.max([x.shape for _, _, x in present], axis=0)[1:]
        stacked, order = np.full(shape, np.nan if dtype.kind == "f" else 0, dtype), np.argsort(self.seeds)
        for i, trial, values in present:
            columns = order[np.searchsorted(self.seeds, trial.seeds, sorter=order)]
            where: Any = i, columns, *map(slice, values.shape[1:])
            stacked[where] = values
        return stacked


def _saved(figure: "Figure", path: Location | None) -> "Figure":
    if path is not None:
        figure.savefig(locate(path), dpi=150)
    return figure
