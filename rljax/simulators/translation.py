"""Between Gymnasium's spaces and values and rljax's. Whatever a simulator returns is checked here."""

from collections.abc import Iterable, Sequence
from typing import Any, TypeVar

import gymnasium
import jax
import numpy as np
from gymnasium import spaces as gym
from jaxtyping import Bool, Float, Int, Shaped

from rljax.faults import FaultError
from rljax.simulators.protocol import View
from rljax.spaces import Box, Discrete, Spaces
from rljax.types import Spec

T = TypeVar("T")


class Translator:
    def __init__(self, observations: gymnasium.Space, actions: gymnasium.Space, mask: str | None) -> None:
        if not isinstance(actions, gym.Discrete | gym.Box):
            raise ValueError(f"Actions must be Discrete or Box, but the simulator has {actions}.")
        self._actions: Any = actions
        self._observations, self._mask = observations, mask
        self._space = _converted(observations)

    def spec(self, time_limit: int | None, frame_stack: int = 1) -> Spec:
        masked = self._mask is not None
        return Spec(self._space, _converted(self._actions), time_limit, masked, frame_stack=frame_stack)

    def actions(self, actions: Shaped[np.ndarray, "N ..."]) -> Shaped[np.ndarray, "N ..."]:
        """Make any action one that is safe to send. The loop flags those that were not."""
        space = self._actions
        if not isinstance(space, gym.Box):
            return np.minimum(np.maximum(actions, 0), space.n - 1) + space.start
        actions = np.where(np.isfinite(actions), actions, 0)
        return np.minimum(np.maximum(actions, space.low), space.high).astype(space.dtype)

    def of_each(self, obs: Sequence[Any], infos: Sequence[Any], over: Sequence[Any]) -> View:
        """Join the copies' own values. One whose episode is `over` need give no mask."""
        observed = _read(self._observations, self._space, _joined(self._observations, obs), len(obs))
        return View(observed, self._masks(infos, over))

    def of_batch(self, obs: Any, info: dict[str, Any], over: Bool[np.ndarray, " N"]) -> View:
        infos = (self.info_of(info, copy) for copy in range(len(over)))
        return View(_read(self._observations, self._space, obs, len(over)), self._masks(infos, over))

    def info_of(self, info: dict[str, Any], copy: int) -> dict[str, Any]:
        """Take one copy's mask out of a vector environment's `info`."""
        if self._mask not in info or (f"_{self._mask}" in info and not info[f"_{self._mask}"][copy]):
            return {}
        return {self._mask: info[self._mask][copy]}

    def _masks(self, infos: Iterable[Any], over: Any) -> Bool[np.ndarray, "N actions"] | None:
        if self._mask is None:
            return None
        anything = np.ones(self._actions.n, bool)
        masks = [
            info.get(self._mask, anything if end else None) for info, end in zip(infos, over, strict=True)
        ]
        if any(mask is None for mask in masks):
            raise FaultError(f"The simulator's info lacks {self._mask!r}. Give it at every step, or never.")
        return _checked("action mask", masks, (len(masks), len(anything)), anything.dtype)


def outcome(
    reward: Any, terminated: Any, truncated: Any, n: int
) -> tuple[Float[np.ndarray, " N"], Bool[np.ndarray, " N"], Bool[np.ndarray, " N"]]:
    return (
        _checked("reward", reward, (n,), np.dtype(np.float32)),
        _checked("terminated", terminated, (n,), np.dtype(bool)),
        _checked("truncated", truncated, (n,), np.dtype(bool)),
    )


def with_rows(arrays: T, rows: Int[np.ndarray, " some"], new: T) -> T:
    def replaced(old: np.ndarray, part: np.ndarray) -> np.ndarray:
        whole = old.copy()
        whole[rows] = part
        return whole

    return jax.tree.map(replaced, arrays, new)


def only_rows(view: View, rows: Int[np.ndarray, " some"]) -> View:
    return jax.tree.map(lambda array: array[rows], view)


def _converted(space: gymnasium.Space) -> Spaces:
    match space:
        case gym.Discrete():
            return Discrete(int(space.n))
        case gym.Box():
            with np.errstate(over="ignore"):  # A bound beyond float32 is as good as infinite.
                return Box(space.low, space.high, space.shape, space.dtype)
        case gym.MultiBinary():
            return Box(0, 1, space.shape, np.float32, binary=True)
        case gym.MultiDiscrete():
            return tuple(Discrete(int(n)) for n in space.nvec.flat)
        case gym.Tuple():
            return tuple(map(_converted, space.spaces))
        case gym.Dict():
            return {name: _converted(part) for name, part in space.items()}
    raise ValueError(
        f"Observations must be Discrete, Box, MultiDiscrete, MultiBinary, Tuple or Dict, but the simulator "
        f"has {space}. Wrap it so that they are."
    )


def _joined(space: gymnasium.Space, values: Sequence[Any]) -> Any:
    """Turn a list of tuples or dictionaries inside out, as a vector environment does."""
    if not isinstance(space, gym.Tuple | gym.Dict):
        return values
    parts = space.items() if isinstance(space, gym.Dict) else enumerate(space.spaces)
    try:
        return {name: _joined(part, [value[name] for value in values]) for name, part in parts}
    except (LookupError, TypeError) as failure:
        raise FaultError(f"The simulator returned an observation that is not like {space}.") from failure


def _read(space: gymnasium.Space, ours: Spaces, values: Any, n: int) -> Any:
    if isinstance(space, gym.Tuple):
        return tuple(_read(part, ours[i], values[i], n) for i, part in enumerate(space.spaces))
    if isinstance(space, gym.Dict):
        return {name: _read(part, ours[name], values[name], n) for name, part in space.items()}
    if not isinstance(space, gym.Discrete | gym.MultiDiscrete):
        return _checked("observation", values, (n, *ours.shape), ours.dtype)
    index = _checked("observation", values, (n, *np.shape(space.start)), np.dtype(np.int32)) - np.int32(
        space.start
    )
    return index if isinstance(space, gym.Discrete) else tuple(index.reshape(n, -1).T)


def _checked(what: str, values: Any, shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
    """Return a copy, since a simulator may reuse its arrays."""
    try:
        given = np.array(values)
    except ValueError:
        shapes = " and ".join(map(str, dict.fromkeys(map(np.shape, values))))
        raise FaultError(f"The simulator's {what} must have shape {shape[1:]}, but had {shapes}.") from None
    if given.shape != shape and not (len(shape) == 1 and given.shape == (*shape, 1)):
        raise FaultError(f"The simulator's {what} must have shape {shape[1:]}, but had {given.shape[1:]}.")
    if given.dtype.kind not in "biuf":
        raise FaultError(f"The simulator's {what} must be numbers, but was {given.flat[0]!r}.")
    if given.dtype.kind == "f" and not np.isfinite(given).all():
        raise FaultError(f"The simulator returned NaN or infinity in its {what}.")
    result = given.astype(dtype, copy=False)
    if result is not given and dtype.kind in "iu" and (result != given).any():
        raise FaultError(f"The simulator's {what} must fit {dtype}, but held {given[result != given][0]}.")
    return result.reshape(shape)
