"""Results as a tidy data frame."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from rljax.experiment import labels
from rljax.experiment.trials import Trial
from rljax.storage.trees import under

if TYPE_CHECKING:
    import pandas

ROWS = ("report", "seed", "episode")


def to_frame(trials: Sequence[Trial], rows: str) -> "pandas.DataFrame":
    import pandas

    axes = labels.axes([trial.setting for trial in trials])
    frame = pandas.concat(
        [pandas.DataFrame(_columns(trial, axes, rows)) for trial in trials], ignore_index=True
    )
    return frame.infer_objects()


def _columns(trial: Trial, axes: Sequence[str], rows: str) -> dict[str, Any]:
    series = {} if rows == "seed" else under("metrics" if rows == "report" else "by_episode", trial.arrays)
    series = {name: values for name, values in series.items() if values.ndim == 2}
    if rows == "episode" and not series:
        raise ValueError("This sweep recorded no episodes. Pass it by_episode=n.")
    length = next(iter(series.values())).shape[1] if series else 1
    times = {
        "seed": ("step", [trial.steps]),
        "report": ("step", trial.report_steps),
        "episode": ("episode", np.arange(1, length + 1)),
    }
    time, moments = times[rows]
    columns: dict[str, Any] = {
        **{axis: trial.setting.get(axis) for axis in axes},
        "seed": np.repeat(trial.seeds, length),
        time: np.tile(moments, len(trial.seeds)),  # type: ignore[call-overload]
        "score": np.repeat(trial.scores, length),
        "failed": np.repeat(np.isnan(trial.scores), length),
    }
    # DQN's metrics "epsilon" and "loss" are named like its settings.
    return columns | {name + "_metric" * (name in columns): values.ravel() for name, values in series.items()}
