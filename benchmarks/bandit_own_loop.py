"""One run in a Python loop, with two calls a step: MABWiser where it is installed, or else rljax."""

import importlib.util
from collections.abc import Callable
from typing import Any

import numpy as np
from bandit_workloads import CONTEXTUAL, EPSILON, TEMPERATURE, Job, Study, report

Learner = tuple[Callable[[int, Any], int], Callable[[int, float, Any], Any]]
"""`choose(step, context)` and `learn(arm, reward, context)`."""


def with_rljax(name: str, study: Study) -> Learner:
    import jax

    from rljax import bandits

    policy = getattr(bandits, name)()
    state, keys = policy.init(study.arms), list(jax.random.split(jax.random.key(0), study.steps))

    def learn(arm: int, reward: float, context: Any) -> None:
        nonlocal state
        state = policy.update(state, arm, reward, context)

    return lambda step, context: int(policy.select(state, keys[step], context)), learn


def with_mabwiser(name: str, study: Study) -> Learner | None:
    from mabwiser.mab import MAB, LearningPolicy

    policies = {
        "EpsilonGreedy": LearningPolicy.EpsilonGreedy(EPSILON),
        "Softmax": LearningPolicy.Softmax(TEMPERATURE),
        "UCB1": LearningPolicy.UCB1(),
        "Thompson": LearningPolicy.ThompsonSampling(),
        "LinUCB": LearningPolicy.LinUCB(),
        "LinearThompson": LearningPolicy.LinTS(),
    }
    if name not in policies:
        return None
    model = MAB(list(range(study.arms)), policies[name], seed=0)

    def rows(context: Any) -> Any:
        return None if context is None else context[None]

    # It cannot choose before it has been fitted, so it begins with each arm in turn.
    return (
        lambda step, context: step if step < study.arms else model.predict(rows(context)),
        lambda arm, reward, context: model.partial_fit([arm], [reward], rows(context)),
    )


MABWISER = importlib.util.find_spec("mabwiser") is not None


def prepare(name: str, study: Study) -> Job | None:
    table, make = study.table(name), with_mabwiser if MABWISER else with_rljax

    def job() -> float:
        (choose, learn), rng, regret = make(name, study), np.random.default_rng(0), 0.0
        for step in range(study.steps):
            context = rng.normal(size=study.features) / study.features**0.5 if name in CONTEXTUAL else None
            means = table[0] if context is None else table @ context
            arm = choose(step, context)
            learn(arm, int(rng.random() < means[arm]) if context is None else rng.normal(means[arm]), context)
            regret += means.max() - means[arm]
        return regret

    return job if make(name, study) else None


if __name__ == "__main__":
    report(prepare, compiles=not MABWISER)
