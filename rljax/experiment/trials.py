"""A trial is all that a sweep keeps of one setting."""

import dataclasses
import warnings
from collections.abc import Sequence
from functools import partial
from operator import itemgetter
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Array, Float, Int, Key

from rljax.clock import Clock
from rljax.config import check_count, check_switch
from rljax.driving.evaluation import play
from rljax.envs import Env, Hosted
from rljax.experiment.checkpoints import Checkpoint, read_group, saved_blocks
from rljax.experiment.grids import Candidate
from rljax.experiment.groups import Course, group_name
from rljax.experiment.labels import Setting
from rljax.experiment.programs import Recording
from rljax.keys import MAX_SEED, Seed, as_key
from rljax.loop import Episodes, Policy, Run, evaluate, subject
from rljax.loop.evaluation import longest_episode
from rljax.loop.run import checked
from rljax.storage.folders import Arrays, CheckpointError
from rljax.storage.recipes import Recipe
from rljax.storage.runs import restore_acting_state, restore_run
from rljax.storage.trees import under, within


class Home(NamedTuple):
    """Where a trial's runs lie in a checkpoint."""

    folder: Path
    stamp: int
    cohort: int
    lanes: int
    first_run: int
    blocks: int

    def has_moved_on(self) -> bool:
        """Tell whether the first of its groups, which is the first to train, has been trained further."""
        first = group_name(self.cohort, self.first_run - self.first_run % self.lanes)
        return saved_blocks(self.folder, first) > self.blocks


@dataclasses.dataclass(frozen=True, eq=False)
class Trial:
    setting: Setting
    recipes: dict[str, Recipe]
    """Its agent, env, spec and measure."""
    arrays: Arrays
    """By seed: seeds, score, cut_short, and the branches faults, metrics, by_episode, acting_state, run."""
    report_steps: Int[np.ndarray, " reports"]
    diary_layout: Any
    home: Home | None

    @property
    def seeds(self) -> Int[np.ndarray, " seeds"]:
        return self.arrays["seeds"]

    @property
    def scores(self) -> Float[np.ndarray, " seeds"]:
        return self.arrays["score"]

    @property
    def steps(self) -> int:
        return int(self.report_steps[-1])

    def policy(self, seed: int) -> Policy:
        agent, spec = self.recipes["agent"].value, self.recipes["spec"].value
        state = restore_acting_state(_row(under("acting_state", self.arrays), self._place(seed)), agent, spec)
        return Policy(agent, state, Clock.at(self.steps), spec)

    def run(self, seed: int) -> Run:
        place, agent, env = self._place(seed), self.recipes["agent"].value, self.recipes["env"].value
        arrays = _row(under("run", self.arrays), place) or self._read_run(place)
        run = restore_run(arrays, agent, env, self.recipes["measure"], self.diary_layout)
        clocks = Clock.on_host(self.report_steps)
        metrics, clocks = jax.device_put((_row(under("metrics", self.arrays), place), clocks))
        return checked(
            run.replace(
                agent=agent, env=env, clock=Clock.at(self.steps), metrics=metrics, report_clocks=clocks
            )
        )

    def evaluated(self, key: Seed, env: Env, episodes: int, explore: bool) -> "Trial":
        """Score each policy on the same new episodes. A run that had failed stays failed."""
        agent, spec = self.recipes["agent"].value, self.recipes["spec"].value
        states = restore_acting_state(under("acting_state", self.arrays), agent, spec, self.seeds.shape)
        policy, episodes = Policy(agent, None, Clock.at(self.steps), spec), check_count("episodes", episodes)
        play_each = _play_each_outside if isinstance(env, Hosted) else _play_each
        played = jax.device_get(
            play_each(as_key(key), states, policy, env, episodes, check_switch("explore", explore))
        )
        faults = {
            f"faults/{name}": x | self.arrays[f"faults/{name}"] for name, x in vars(played.faults).items()
        }
        scores = np.where(np.any(list(faults.values()), axis=0), np.float32(np.nan), played.returns.mean(-1))
        arrays = self.arrays | faults | {"score": scores, "cut_short": played.cut_short.sum(-1)}
        return dataclasses.replace(self, arrays=arrays)

    def relabelled(self, changes: Setting) -> "Trial":
        return dataclasses.replace(self, setting=self.setting | changes)

    def _place(self, seed: int) -> int:
        if not len(places := np.flatnonzero(self.seeds == check_count("seed", seed, 0, MAX_SEED))):
            raise ValueError(
                f"seed must be one of {np.array2string(self.seeds, threshold=8)}, but got {seed!r}."
            )
        if np.isnan(self.scores[places[0]]):
            faults = ", ".join(
                name for name, flags in under("faults", self.arrays).items() if flags[places[0]]
            )
            warnings.warn(f"Seed {seed} failed, with {faults}.", RuntimeWarning, stacklevel=4)
        return places[0]

    def _read_run(self, place: int) -> Arrays:
        if (home := self.home) is None:
            raise ValueError(
                "This sweep kept only policies. For whole runs, pass it keep='run' or a checkpoint."
            )
        lane = (home.first_run + place) % home.lanes
        index, arrays = read_group(
            home.folder, home.stamp, group_name(home.cohort, home.first_run + place - lane)
        )
        if index["blocks"] != home.blocks:
            raise CheckpointError(
                f"{home.folder} has been trained further than these results. "
                "Let the sweep that extends it finish, and use its results."
            )
        return _row(under("carry/run", arrays), lane)


def assemble(
    candidates: Sequence[Candidate],
    courses: Sequence[Course],
    records: dict[str, Arrays],
    recording: Recording,
    checkpoint: Checkpoint | None,
) -> tuple[Trial, ...]:
    """Regroup the groups' records by setting."""
    trials = {}
    for course in courses:
        cohort, episodes = course.cohort, course.programs.final.episodes
        parts = [records.pop(group.name) for group in course.make_groups()]
        joined = {name: np.concatenate([part.pop(name) for part in parts]) for name in list(parts[0])}
        arrays = under("final", joined) | within("metrics", course.metrics(joined["reports"]))
        arrays |= within("run", under("carry/run", joined))
        if episodes is not None:
            with np.errstate(invalid="ignore", divide="ignore"):
                arrays |= within(
                    "by_episode", episodes.replace(vector=arrays.pop("episodes/vector")).report()
                )
        seeds = cohort.seeds.astype(np.int64)
        for first, position in zip(range(0, cohort.runs, len(seeds)), cohort.members, strict=True):
            setting, agent, env = candidates[position]
            parts_of = {"agent": agent, "env": env, "spec": env.spec, "measure": recording.measure}
            place = course.number, course.lanes, first, int(course.ends[-1])
            trials[position] = Trial(
                setting,
                {role: Recipe.of(part) for role, part in parts_of.items()},
                {"seeds": seeds} | _row(arrays, slice(first, first + len(seeds))),
                course.ends * course.block,
                episodes and episodes.layout,
                Home(checkpoint.folder, checkpoint.stamp, *place) if checkpoint else None,
            )
    return tuple(trials[position] for position in sorted(trials))


@partial(jax.jit, static_argnames=("episodes", "explore"))
def _play_each(
    key: Key[Array, ""], states: Any, policy: Policy, env: Env, episodes: int, explore: bool
) -> Episodes:
    def one(state: Any) -> Episodes:
        return evaluate(key, policy.replace(state=state), env, episodes=episodes, explore=explore)

    return jax.lax.map(one, states)


def _play_each_outside(
    key: Key[Array, ""], states: Any, policy: Policy, env: Any, episodes: int, explore: bool
) -> Episodes:
    subject.resolve(policy, env)
    each = (jax.tree.map(itemgetter(i), states) for i in range(len(jax.tree.leaves(states)[0])))
    longest = longest_episode(None, env.spec)
    played = [play(key, policy.replace(state=state), env, episodes, explore, longest) for state in each]
    return jax.tree.map(lambda *parts: np.array(parts), *played)


def _row(arrays: Arrays, where: int | slice) -> Arrays:
    return {name: np.asarray(array[where]) for name, array in arrays.items()}
