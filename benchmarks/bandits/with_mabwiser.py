"""The policies that MABWiser has."""

from typing import Any

from mabwiser.mab import MAB, LearningPolicy

from benchmarks.bandits import EPSILON, TEMPERATURE, Learner, Study
from benchmarks.harness import Job

_POLICIES = {
    "EpsilonGreedy": LearningPolicy.EpsilonGreedy(EPSILON),
    "Softmax": LearningPolicy.Softmax(TEMPERATURE),
    "UCB1": LearningPolicy.UCB1(),
    "Thompson": LearningPolicy.ThompsonSampling(),
    "LinUCB": LearningPolicy.LinUCB(),
    "LinearThompson": LearningPolicy.LinTS(),
}


def in_a_loop(name: str, study: Study) -> Job:
    def rows(context: Any) -> Any:
        return None if context is None else context[None]

    def make() -> Learner:
        model = MAB(list(range(study.arms)), _POLICIES[name], seed=0)
        # It cannot choose before it has been fitted, so it begins with each arm in turn.
        return (
            lambda step, context: step if step < study.arms else model.predict(rows(context)),
            lambda arm, reward, context: model.partial_fit([arm], [reward], rows(context)),
        )

    return study.in_a_loop(name, make)
