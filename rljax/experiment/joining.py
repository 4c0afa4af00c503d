"""Several sweeps side by side."""

from collections.abc import Mapping, Sequence
from typing import Any

from rljax.experiment import labels
from rljax.experiment.trials import Trial
from rljax.storage.describing import Describer, differences


def joined(sweeps: Mapping[str, Sequence[Trial]]) -> tuple[Trial, ...]:
    """Use the sweeps' names only where environments, or whole settings, could not be told apart without."""
    pairs = [(name, trial) for name, trials in sweeps.items() for trial in trials]
    variants: dict[str, list[tuple[str, Any]]] = {}
    for i, (name, trial) in enumerate(pairs):
        env, known = (
            trial.recipes["env"].described(Describer()),
            variants.setdefault(labels.task(trial.setting), []),
        )
        origin = next((first for first, other in known if not differences(other, env, "env")), None)
        if origin is None:
            known.append((origin := name, env))
        if origin != known[0][0]:
            pairs[i] = name, trial.relabelled({"env": f"{trial.setting['env']} (as in {origin})"})
    if len({frozenset(trial.setting.items()) for _, trial in pairs}) == len(pairs):
        return tuple(trial for _, trial in pairs)
    return tuple(
        trial.relabelled({"sweep": f"{name}, {trial.setting['sweep']}" if "sweep" in trial.setting else name})
        for name, trial in pairs
    )
