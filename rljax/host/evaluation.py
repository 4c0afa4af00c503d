"""Scoring a policy on a simulator."""

from typing import Any

from rljax.config import check_count, check_switch
from rljax.driving.evaluation import play
from rljax.envs import Hosted
from rljax.keys import Seed, as_key
from rljax.loop import Episodes, Run, subject
from rljax.loop.evaluation import longest_episode
from rljax.placement import transforming


def evaluate(
    key: Seed,
    policy: Any,
    env: Any = None,
    *,
    episodes: int = 100,
    explore: bool = False,
    max_steps: int | None = None,
) -> Episodes:
    """`rljax.evaluate` on anything that `rljax.host.make` takes; by default the run's own simulator.

    The policy may come from anywhere: a planner's solution, or a run that trained on the device.
    """
    check_untransformed("evaluate")
    env = policy.env if env is None and isinstance(policy, Run) else env
    hosted = None if env is None else Hosted.of(env)
    key, (policy, _) = as_key(key), subject.resolve(policy, hosted)
    assert hosted is not None
    episodes, explore = check_count("episodes", episodes), check_switch("explore", explore)
    played = play(key, policy, hosted, episodes, explore, longest_episode(max_steps, hosted.spec))
    played.faults.report(played)
    return played


def check_untransformed(name: str) -> None:
    if transforming():
        raise TypeError(
            f"rljax.host.{name} steps a simulator outside JAX, so it cannot run under jit or vmap. "
            "For many seeds, use rljax.host.sweep."
        )
