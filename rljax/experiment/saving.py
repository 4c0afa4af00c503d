"""Saving and loading a run, a policy or results."""

import os
import warnings
from pathlib import Path
from typing import Any

import jax
import numpy as np

from rljax import envs
from rljax.clock import Clock
from rljax.config import is_traced
from rljax.experiment import grids
from rljax.experiment.checkpoints import RESULTS
from rljax.experiment.results import Results
from rljax.experiment.trials import Home, Trial
from rljax.loop import Policy, Run
from rljax.loop.metrics import Measure
from rljax.storage import folders
from rljax.storage.describing import Describer, title_of
from rljax.storage.folders import Arrays, CheckpointError, Index, Location
from rljax.storage.recipes import Pantry, Recipe
from rljax.storage.runs import MissingMeasure, restore_acting_state, restore_run
from rljax.storage.trees import from_arrays, to_arrays, under, within


def save(path: Location, value: Run | Policy | Results) -> None:
    """Write a run, a policy, a vmapped batch of either, or a sweep's results to the folder `path`.

    It replaces an earlier save of the same kind in one step: if it fails or is killed, that one stays whole.
    Any other folder that is not empty is refused.
    """
    if not isinstance(value, Run | Policy | Results):
        order = " The path comes first." if isinstance(path, Run | Policy | Results) else ""
        raise TypeError(f"save takes a run, a policy or results, but got {type(value).__name__}.{order}")
    if is_traced(value):
        raise TypeError("save runs on the host. Return the run from jax.jit or jax.vmap, and save it then.")
    folder, kind = folders.locate(path), type(value).__name__.lower()
    contents, arrays = _pack_results(value, folder) if isinstance(value, Results) else _pack_one(value)
    with folders.claim(folder, kind):
        folders.write(folder, kind, contents, arrays)


def load(
    path: Location, *, agent: Any = None, env: Any = None, measure: Measure | None = None, grid: Any = None
) -> Any:
    """Read what `save` wrote, or the results of a sweep's checkpoint.

    Built-in parts are rebuilt from their names. Nothing is unpickled or imported, so where the agent, the
    environment, the measure or the grid held your own code, pass it as you did for training.
    """
    folder = folders.locate(path)
    index = folders.read_index(folder)
    if is_sweep := index["kind"] == "sweep":
        if not (folder / RESULTS / folders.INDEX).exists():
            raise CheckpointError(
                f"The sweep in {folder} has not finished. Make the same call to go on with it."
            )
        folder, index = folder / RESULTS, folders.read_index(folder / RESULTS)
    if index["kind"] not in ("run", "policy", "results"):
        raise CheckpointError(
            f"{folder} is only a {index['kind']}. Load the folder that the sweep was given."
        )
    arrays = folders.read_arrays(folder, index)
    if index["kind"] == "results":
        results = _unpack_results(index, arrays, folder, agent, env, measure, grid)
        if is_sweep and any(trial.home and trial.home.has_moved_on() for trial in results.trials):
            message = f"These are the results before an extension of {path} that has not finished."
            warnings.warn(message, RuntimeWarning, stacklevel=2)
        return results
    if env is not None:  # One id may name both a simulator and an environment in JAX.
        env = envs.Hosted.of(env) if index.get("env", {}).get("is") == "envs.Hosted" else envs.make(env)
    return _unpack_one(index, arrays, {"agent": agent, "env": env, "measure": measure})


def write_results(folder: Path, results: Results) -> None:
    """Write into a folder that is already claimed."""
    folders.write(folder, "results", *_pack_results(results, folder))


def _pack_one(value: Run | Policy) -> tuple[Index, Arrays]:
    describe, batch = Describer(), np.shape(value.clock.low)
    parts = {"agent": value.agent, **({"env": value.env} if isinstance(value, Run) else {})}
    first = jax.tree.map(lambda leaf: leaf[(0,) * len(batch)], parts) if batch else parts
    contents = {role: describe(part) for role, part in first.items()}
    tree = {"clock": value.clock, **(parts if batch else {})}
    if isinstance(value, Run):
        measure = (
            value.measure.recipe if isinstance(value.measure, MissingMeasure) else Recipe.of(value.measure)
        )
        contents |= {
            "measure": measure.described(describe),
            "diary": value.diary and value.diary.finished.layout,
        }
        tree |= {"run": value.own_part(), "metrics": value.metrics, "report_clocks": value.report_clocks}
    else:
        contents, tree = contents | {"spec": describe(value.spec)}, tree | {"state": value.state}
    return contents, to_arrays(tree) | within("tables", describe.arrays)


def _unpack_one(index: Index, arrays: Arrays, given: dict[str, Any]) -> Run | Policy:
    describe = Describer()
    pantry, clock = Pantry(under("tables", arrays), describe.own), Clock(**under("clock", arrays))
    recipes = {role: Recipe.saved(index[role], pantry, role) for role in (*given, "spec") if role in index}
    for role, value in given.items():
        if value is not None and role in index:
            if found := pantry.differences(index[role], describe(value), role):
                raise CheckpointError(
                    f"The saved {index['kind']} has another {role}: {'; '.join(found[:3])}."
                )
            recipes[role] = Recipe.of(value)
    batch, parts = clock.low.shape, {role: recipes[role].value for role in ("agent", "env") if role in index}
    agent, stored = parts["agent"], dict[str, Any](clock=clock)
    for role, part in parts.items() if batch else ():  # vmap gives every leaf of theirs the batch's axes.
        stored[role] = from_arrays(jax.tree.map(jax.typeof, part), under(role, arrays), batch)
    if index["kind"] == "policy":
        spec = recipes["spec"].value
        state = restore_acting_state(under("state", arrays), agent, spec, batch)
        return Policy(agent, state, clock, spec).replace(**jax.device_put(stored))
    run = restore_run(under("run", arrays), agent, parts["env"], recipes["measure"], index["diary"], batch)
    clocks = under("report_clocks", arrays)
    stored |= {"metrics": under("metrics", arrays), "report_clocks": Clock(**clocks) if clocks else None}
    return run.replace(**parts | jax.device_put(stored))


def _pack_results(results: Results, folder: Path) -> tuple[Index, Arrays]:
    describe, entries, arrays = Describer(), [], Arrays()
    for position, trial in enumerate(results.trials):
        home = trial.home and {**trial.home._asdict(), "folder": os.path.relpath(trial.home.folder, folder)}
        recipes = {role: recipe.described(describe) for role, recipe in trial.recipes.items()}
        entries.append(
            {"setting": trial.setting, "recipes": recipes, "diary": trial.diary_layout, "home": home}
        )
        arrays |= within(str(position), trial.arrays | {"report_steps": trial.report_steps})
    return {"trials": entries}, arrays | within("tables", describe.arrays)


def _unpack_results(
    index: Index, arrays: Arrays, folder: Path, agent: Any, env: Any, measure: Any, grid: Any
) -> Results:
    """What the caller passes supplies only code. Each setting's values come from the save."""
    describe, branches = Describer(), dict[str, Arrays]()
    for name, array in arrays.items():
        branch, _, rest = name.partition("/")
        branches.setdefault(branch, {})[rest] = array
    for role, given in grids.members(agent, env).items():
        saved = {title_of(entry["recipes"][role]) for entry in index["trials"]}
        if strangers := {title_of(describe(part)) for part in given} - saved:
            raise CheckpointError(
                f"These results have another {role}: {', '.join(sorted(saved))}, not {strangers.pop()}."
            )
    for part in (measure, *grids.values_in(grid)):
        describe(part)
    pantry, trials = Pantry(branches.get("tables", {}), describe.own), []
    for position, entry in enumerate(index["trials"]):
        own, home = branches[str(position)], entry["home"]
        recipes = {
            role: Recipe.saved(description, pantry, role) for role, description in entry["recipes"].items()
        }
        home = home and Home(**home | {"folder": folders.locate(folder / home["folder"])})
        trials.append(Trial(entry["setting"], recipes, own, own.pop("report_steps"), entry["diary"], home))
    return Results(tuple(trials))
