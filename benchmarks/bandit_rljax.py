"""rljax's bandits, through `simulate`."""

import jax
from bandit_workloads import CONTEXTUAL, Job, Study, report

from rljax import bandits


def prepare(name: str, study: Study) -> Job:
    table, problem = study.table(name), bandits.Linear if name in CONTEXTUAL else bandits.Bernoulli

    def job() -> float:
        curves = bandits.simulate(0, getattr(bandits, name)(), problem(table), study.steps, study.runs)
        return float(jax.device_get(curves.regret)[-1])

    return job


if __name__ == "__main__":
    jax.devices()  # Starting the back end is no part of compiling.
    report(prepare, compiles=True)
