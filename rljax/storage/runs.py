"""A run or a policy from its arrays. Static parts, such as networks, come from running `init` on shapes."""

from functools import partial
from typing import Any, NoReturn

import jax
from jaxtyping import Array, Key

from rljax.agents.protocol import Agent, State, for_acting
from rljax.envs import Env
from rljax.keys import drawing, fast_key
from rljax.loop import Run
from rljax.loop.diary import Diary
from rljax.loop.metrics import Measure, Totals
from rljax.loop.run import outline
from rljax.storage.folders import Arrays
from rljax.storage.recipes import OwnCodeError, Recipe
from rljax.storage.trees import from_arrays, under
from rljax.types import Spec


def restore_run(
    arrays: Arrays, agent: Agent, env: Env, measure: Recipe, diary_layout: Any, batch: tuple[int, ...] = ()
) -> Run:
    """Rebuild a run's own part: all but its agent, environment, clock and metrics."""
    like, diary = outline(agent, env).own_part(), under("diary", arrays)
    run = from_arrays(like, {name: x for name, x in arrays.items() if not name.startswith("diary/")}, batch)
    if diary:
        layout = tuple((name, tuple(shape), weighted) for name, shape, weighted in diary_layout)
        finished = Totals(diary["finished/vector"], layout)
        run = run.replace(diary=Diary(finished, diary["running"], diary["counts"]))
    return jax.device_put(run.replace(measure=_measure_or_reminder(measure)))


def restore_acting_state(arrays: Arrays, agent: Agent, spec: Spec, batch: tuple[int, ...] = ()) -> State:
    like = _acting_state.eval_shape(jax.eval_shape(jax.random.key, 0), agent, spec)
    return jax.device_put(from_arrays(like, arrays, batch))


@partial(jax.jit, static_argnames="spec")
def _acting_state(key: Key[Array, ""], agent: Agent, spec: Spec) -> State:
    return for_acting(agent, drawing(lambda key: agent.init(key, spec), fast_key(key)))


def _measure_or_reminder(measure: Recipe) -> Measure | None:
    """Only training on needs the measure, so only that complains of a missing one."""
    try:
        return measure.value
    except OwnCodeError:
        return MissingMeasure(measure)


class MissingMeasure:
    def __init__(self, recipe: Recipe) -> None:
        self.recipe = recipe

    def __call__(self, *_: Any) -> NoReturn:
        raise OwnCodeError(
            "This run recorded a measure. To train on, pass it as rljax.load(path, measure=...)."
        )
