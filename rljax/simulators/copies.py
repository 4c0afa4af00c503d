"""Single environments, stepped one after another. That is quicker than Gymnasium's `SyncVectorEnv`."""

from collections.abc import Sequence
from typing import Any

import gymnasium
import numpy as np
from gymnasium.wrappers import FrameStackObservation, TimeLimit
from jaxtyping import Bool, Int, Shaped

from rljax.faults import FaultError
from rljax.simulators.protocol import Step, View
from rljax.simulators.translation import Translator, outcome, with_rows
from rljax.spaces import Discrete


class Copies:
    def __init__(self, envs: Sequence[gymnasium.Env], mask: str | None) -> None:
        if len({id(env.unwrapped) for env in envs}) < len(envs):
            raise ValueError("The function returned the same environment twice. It must make a new one.")
        self._envs, self.size = envs, len(envs)
        self._translator = Translator(envs[0].observation_space, envs[0].action_space, mask)
        self.spec = self._translator.spec(*limit_and_stack(envs[0]))

    def reset(self, seeds: Int[np.ndarray, " N"]) -> View:
        self._view = self._started(
            [env.reset(seed=x) for env, x in zip(self._envs, seeds.tolist(), strict=True)]
        )
        return self._view

    def step(
        self, actions: Shaped[np.ndarray, "N ..."], wanted: Bool[np.ndarray, " N"] | None = None
    ) -> Step:
        actions = self._translator.actions(actions)
        moves = actions.tolist() if isinstance(self.spec.action_space, Discrete) else actions
        rows: Any = range(self.size) if wanted is None else np.flatnonzero(wanted)
        results = [self._envs[i].step(moves[i]) for i in rows]
        if len(results[0]) != 5:
            raise FaultError("step must return obs, reward, terminated, truncated and info, as in Gymnasium.")
        obs, rewards, terminations, truncations, infos = zip(*results, strict=True)
        numbers: Any = outcome(rewards, terminations, truncations, len(obs))
        reached = self._translator.of_each(obs, infos, terminations)
        if len(obs) < self.size:
            still = tuple(np.zeros(self.size, x.dtype) for x in numbers)
            numbers, reached = with_rows((still, self._view), rows, (numbers, reached))
        reward, terminated, truncated = numbers
        self._view, (ended,) = reached, (terminated | truncated).nonzero()
        if len(ended):
            self._view = with_rows(reached, ended, self._started([self._envs[i].reset() for i in ended]))
        return Step(reward, terminated, truncated, reached, self._view)

    def render(self) -> Any:
        return self._envs[0].render() if self._envs[0].render_mode == "rgb_array" else None

    def _started(self, results: Sequence[Any]) -> View:
        obs, infos = zip(*map(check_reset, results), strict=True)
        return self._translator.of_each(obs, infos, [False] * len(obs))


def check_reset(result: Any) -> tuple[Any, dict[str, Any]]:
    if not (isinstance(result, tuple) and len(result) == 2 and isinstance(result[1], dict)):
        raise FaultError("reset must return obs and info, as in Gymnasium.")
    return result


def limit_and_stack(env: Any) -> tuple[int | None, int]:
    """Read the time limit and the frames in a stack off the wrappers."""
    layers = [env]
    while isinstance(layers[-1], gymnasium.Wrapper):
        layers.append(layers[-1].env)
    limits = [layer._max_episode_steps for layer in layers if isinstance(layer, TimeLimit)]
    stack = next((layer.stack_size for layer in layers if isinstance(layer, FrameStackObservation)), 1)
    return min(limits, default=None), stack if is_stack(env.observation_space, stack) else 1


def is_stack(space: gymnasium.Space, frames: int) -> bool:
    """Only images count. A stack of a few numbers takes less room whole than as frames."""
    return space.shape is not None and len(space.shape) > 2 and space.shape[0] == frames
