"""Atari through ale-py's vector environment: sticky actions, whole games and raw scores."""

import contextlib
import dataclasses
import math
from collections.abc import Iterator
from typing import Any

from gymnasium.envs.registration import EnvSpec

from rljax.config import check_settings, check_switch
from rljax.simulators.vectors import Vector

PROTOCOL = {
    "frameskip": 4,
    "maxpool": True,
    "stack_num": 4,
    "use_fire_reset": False,
    "max_num_frames_per_episode": 108_000,
    "reward_clipping": True,
}
"""Sticky actions are as the id has them: 0.25 for v5, and none for v4."""

_FIXED = ("game", "num_envs", "batch_size", "autoreset_mode", "episodic_life", "life_loss_info")


def is_game(spec: EnvSpec) -> bool:
    return spec.entry_point == "ale_py.env:AtariEnv"


@contextlib.contextmanager
def opened(spec: EnvSpec, options: dict[str, Any], size: int) -> Iterator[Vector]:
    from ale_py import ALEInterface, LoggerMode
    from ale_py.vector_env import AtariVectorEnv

    check_settings("Atari", AtariVectorEnv, options)
    if fixed := [name for name in options if name in _FIXED]:
        raise ValueError(f"{fixed[0]} cannot be set: games are played whole, and in step with one another.")
    sticky = spec.kwargs["repeat_action_probability"]
    # With neither sticky actions nor a random start, every game of a greedy policy would be the same.
    settings = {**PROTOCOL, "repeat_action_probability": sticky, "noop_max": 0 if sticky else 30, **options}
    # The loop clips, and not the emulator, so that scores stay raw.
    clips = check_switch("reward_clipping", settings.pop("reward_clipping"))
    ALEInterface.setLoggerMode(LoggerMode.Error)
    games = AtariVectorEnv(
        spec.kwargs["game"], size, autoreset_mode="SameStep", reward_clipping=False, **settings
    )
    simulator = Vector(games, None)
    limit = math.ceil(settings["max_num_frames_per_episode"] / settings["frameskip"])
    simulator.spec = dataclasses.replace(simulator.spec, time_limit=limit, reward_limit=1 if clips else None)
    with contextlib.closing(games):
        yield simulator
