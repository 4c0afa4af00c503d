"""rljax's bandits."""

from collections.abc import Callable
from typing import Any

import jax

from benchmarks.bandits import CONTEXTUAL, Learner, Study
from benchmarks.harness import Job
from rljax import bandits


def simulate(name: str, study: Study, transform: Callable[[Any], Any] = lambda function: function) -> Job:
    table, problem = study.table(name), bandits.Linear if name in CONTEXTUAL else bandits.Bernoulli
    jax.devices()  # Starting the back end is no part of compiling.

    @transform
    def curves(table: Any) -> Any:
        return bandits.simulate(0, getattr(bandits, name)(), problem(table), study.steps, study.runs)

    return study.job(lambda: jax.device_get(curves(table).regret)[-1])


def under_jit(name: str, study: Study) -> Job:
    return simulate(name, study, jax.jit)


def in_a_loop(name: str, study: Study) -> Job:
    policy, keys = getattr(bandits, name)(), list(jax.random.split(jax.random.key(0), study.steps))

    def make() -> Learner:
        state = policy.init(study.arms)

        def learn(arm: int, reward: float, context: Any) -> None:
            nonlocal state
            state = policy.update(state, arm, reward, context)

        return lambda step, context: int(policy.select(state, keys[step], context)), learn

    return study.in_a_loop(name, make)
