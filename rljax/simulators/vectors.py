"""A vector environment, in any of its three ways to reset."""

import multiprocessing.connection
import sys
from typing import Any

import numpy as np
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv, VectorEnv
from jaxtyping import Bool, Int, Shaped

from rljax.faults import FaultError
from rljax.simulators.copies import check_reset, is_stack, limit_and_stack
from rljax.simulators.protocol import Step, View
from rljax.simulators.translation import Translator, only_rows, outcome, with_rows

_CLOSING_SECONDS = 3  # Then workers are ended by force. Without a limit, one that died would be waited for.


class Vector:
    def __init__(self, env: VectorEnv, mask: str | None) -> None:
        self._env, self._core, self.size = env, env.unwrapped, env.num_envs
        if getattr(self._core, "batch_size", self.size) != self.size:
            raise ValueError("A vector environment must step all its copies together. Leave out batch_size.")
        self._translator = Translator(env.single_observation_space, env.single_action_space, mask)
        self.spec = self._translator.spec(*self._limit_and_stack())
        # The metadata is shared with other instances, and so tells only of the one that was made last.
        stated = getattr(self._core, "autoreset_mode", None) or env.metadata.get("autoreset_mode")
        self._mode = AutoresetMode(stated or AutoresetMode.NEXT_STEP)
        # Without shared memory, a worker that has been reset would still reset again at its next step.
        resets_some = type(env) is SyncVectorEnv or (type(env) is AsyncVectorEnv and env.shared_memory)
        if self._mode is AutoresetMode.NEXT_STEP and (resets_some or _is_atari(env)):
            self._mode = AutoresetMode.DISABLED  # Resetting at once keeps the copies in step.

    def reset(self, seeds: Int[np.ndarray, " N"]) -> View:
        seed: Any = seeds if _is_atari(self._env) else int(seeds[0])  # Some take only one number.
        self._resetting = np.zeros(self.size, bool)
        self._view = self._translator.of_batch(*check_reset(self._env.reset(seed=seed)), self._resetting)
        return self._view

    def step(
        self, actions: Shaped[np.ndarray, "N ..."], wanted: Bool[np.ndarray, " N"] | None = None
    ) -> Step:
        try:
            obs, rewards, terminations, truncations, info = self._env.step(self._translator.actions(actions))
        except (EOFError, ConnectionError) as failure:
            _blame_a_dead_worker(self._env, failure)
            raise
        reward, terminated, truncated = outcome(rewards, terminations, truncations, self.size)
        ended, real = terminated | truncated, None
        reached = view = self._translator.of_batch(obs, info, terminated)
        rows = np.flatnonzero(ended)
        if self._mode is AutoresetMode.NEXT_STEP:
            real, self._resetting = ~self._resetting, ended
            # Their next action is ignored, so they show what is known to be fit to act on.
            view = with_rows(view, rows, only_rows(self._view, rows)) if len(rows) else view
        elif len(rows) and self._mode is AutoresetMode.SAME_STEP:
            reached = with_rows(view, rows, self._before_reset(info, rows, terminated))
        elif len(rows):
            fresh = self._translator.of_batch(*self._env.reset(options={"reset_mask": ended}), ~ended)
            view = with_rows(view, rows, only_rows(fresh, rows))
        self._view = view
        return Step(reward, terminated, truncated, reached, view, real)

    def render(self) -> Any:
        frames: Any = self._env.render() if self._env.render_mode == "rgb_array" else [None]
        return frames[0]

    def _before_reset(
        self, info: Any, rows: Int[np.ndarray, " some"], terminated: Bool[np.ndarray, " N"]
    ) -> View:
        if "final_obs" not in info:
            raise FaultError("A vector environment that resets in the same step must give info['final_obs'].")
        infos = [self._translator.info_of(info.get("final_info", {}), row) for row in rows]
        return self._translator.of_each([info["final_obs"][row] for row in rows], infos, terminated[rows])

    def _limit_and_stack(self) -> tuple[int | None, int]:
        core: Any = self._core
        is_unchanged = self._env.single_observation_space.shape == core.single_observation_space.shape
        if _is_atari(core):
            return None, core.single_observation_space.shape[0] if is_unchanged else 1
        if isinstance(core, SyncVectorEnv):
            limits, stacks = zip(*map(limit_and_stack, core.envs), strict=True)
            return None if None in limits else max(limits), stacks[0] if is_unchanged else 1
        if not isinstance(core, AsyncVectorEnv):
            return getattr(core, "max_episode_steps", None), 1

        def largest(name: str) -> int | None:  # Asking a worker for what it lacks would end it.
            return max(core.get_attr(name)) if all(core.call("has_wrapper_attr", name)) else None

        limit, stack = largest("_max_episode_steps"), largest("stack_size") or 1
        return limit, stack if is_stack(self._env.single_observation_space, stack) else 1


def close(env: Any) -> None:
    if not (workers := getattr(env.unwrapped, "processes", None)):
        env.close()
        return
    try:
        env.close(timeout=_CLOSING_SECONDS)
    finally:  # Gymnasium gives up at the first dead worker, and leaves the rest running.
        for worker in workers:
            worker.terminate()
            worker.join()
        env.unwrapped.closed = True


def _blame_a_dead_worker(env: VectorEnv, failure: Exception) -> None:
    workers = getattr(env.unwrapped, "processes", [])
    ended = multiprocessing.connection.wait([worker.sentinel for worker in workers], _CLOSING_SECONDS)
    for number, worker in enumerate(workers):
        if worker.sentinel in ended:
            worker.join()
            if worker.exitcode:
                raise ChildProcessError(
                    f"Simulator {number} died, with exit code {worker.exitcode}."
                ) from failure


def _is_atari(env: Any) -> bool:
    return type(env) is getattr(sys.modules.get("ale_py.vector_env"), "AtariVectorEnv", None)
