"""One episode of a policy, as a moving picture."""

import base64
import dataclasses
import importlib.util
import io
from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import numpy as np
from jaxtyping import Array, Key, UInt8

from rljax.config import check_count, check_name, check_positive, check_switch
from rljax.envs import Env
from rljax.envs.gymnax_adapter import GymnaxEnv
from rljax.faults import Faults
from rljax.keys import Seed, as_key, fast_key, split
from rljax.loop import rollout, subject
from rljax.loop.subject import AnyPolicy
from rljax.spaces import Box
from rljax.storage.folders import Location, locate

Frame = UInt8[np.ndarray, "height width 3"]
Painter = Callable[[Any, Any], Any]
"""From an environment's state and observation to a picture."""

FORMATS = (".gif", ".webp", ".png")
MAX_FRAMES = 10_000

_LEAST_SIDE = 240


@dataclasses.dataclass(frozen=True, repr=False)
class Animation:
    """The state before each action. It plays in a notebook."""

    frames: list[Frame]
    fps: float
    episode_return: float

    def save(self, path: Location) -> None:
        """Write a .gif, a .webp or an animated .png."""
        locate(path).write_bytes(self._encoded(check_name("animation format", locate(path).suffix, FORMATS)))

    def _encoded(self, suffix: str) -> bytes:
        from PIL import Image

        (first, *rest), file = map(Image.fromarray, self.frames), io.BytesIO()
        first.save(file, suffix[1:], save_all=True, append_images=rest, duration=1000 / self.fps, loop=0)
        return file.getvalue()

    def _repr_html_(self) -> str:
        return f'<img src="data:image/gif;base64,{base64.b64encode(self._encoded(".gif")).decode()}">'

    def __repr__(self) -> str:
        return f"Animation({len(self.frames)} frames, return {self.episode_return:g})"


def animate(
    key: Seed,
    policy: Any,
    env: Any = None,
    *,
    path: Location | None = None,
    max_steps: int = 500,
    fps: float = 25,
    explore: bool = False,
) -> Animation:
    """Play one episode, draw it, and save it if given a path. `policy` and `env` are as in `evaluate`.

    It draws with the environment's `render(state)`, which returns an image; with gymnax's renderers; or from
    the observations, if they are images.
    """
    key, (policy, env), fps = as_key(key), subject.resolve(policy, env), float(check_positive("fps", fps))
    max_steps, paint = check_count("max_steps", max_steps, high=MAX_FRAMES), _painter(env)
    if path is not None:
        check_name("animation format", locate(path).suffix, FORMATS)
    states, steps, faults = jax.device_get(
        _play(key, policy, env, max_steps, check_switch("explore", explore))
    )
    faults.report(None)
    length = steps.ended.argmax() + 1 if steps.ended.any() else max_steps
    scenes = (jax.tree.map(lambda leaf, t=t: leaf[t, 0], (states, steps.obs)) for t in range(length))
    animation = Animation(
        [_as_frame(paint(*scene)) for scene in scenes], fps, float(steps.reward[:length].sum())
    )
    if path is not None:
        animation.save(path)
    return animation


@partial(jax.jit, static_argnames=("length", "explore"))
def _play(
    key: Key[Array, ""], policy: AnyPolicy, env: Env, length: int, explore: bool
) -> tuple[Any, Any, Faults]:
    reset_key, play_key = split(fast_key(key), 2)
    act, memory = partial(policy.act, explore=explore), policy.initial_memory(1)

    def step(streams: rollout.Streams, key: Array) -> tuple[rollout.Streams, Any]:
        moved, transition = rollout.step(streams, rollout.step_keys(key, 1), env, act, memory)
        return moved, (streams.situation.state, transition)

    states, steps = jax.lax.scan(step, rollout.reset(reset_key, env, 1, memory), split(play_key, length))[1]
    return states, steps, rollout.find_faults(steps, env.spec)


def _painter(env: Any) -> Painter:
    if hasattr(env, "render"):  # A task's state is paired with the time.
        return lambda state, _: env.render(state[0] if hasattr(env, "advance") else state)
    space = env.spec.observation_space
    is_image = isinstance(space, Box) and len(space.shape) in (2, 3) and min(space.shape[:2]) > 2
    if isinstance(env, GymnaxEnv) and not is_image:
        return _gymnax_painter(env)
    if is_image:
        return lambda _, obs: _coloured(obs)
    if hasattr(env, "env"):
        return _painter(env.env)
    raise _unpaintable(type(env).__name__)


def _gymnax_painter(env: GymnaxEnv) -> Painter:
    from gymnax.visualize import vis_gym
    from matplotlib import pyplot

    def from_figure(state: Any, _: Any) -> Any:
        figure, _ = env.simulator.env.render(state, env.params)
        file = io.BytesIO()
        figure.savefig(file, format="png", dpi=64)
        pyplot.close(figure)
        return pyplot.imread(io.BytesIO(file.getvalue()))

    if (name := repr(env.simulator)) in vis_gym.SUPPORTED_GYM_ENVS:
        return _classic_control_painter(name, env.params)
    if hasattr(env.simulator.env, "render"):
        return from_figure
    raise _unpaintable(name)


def _classic_control_painter(name: str, params: Any) -> Painter:
    """Pose Gymnasium's twin of the environment. gymnax's own painter starts pygame anew for each frame."""
    import gymnasium
    from gymnax.visualize import vis_gym

    if not importlib.util.find_spec("pygame"):
        raise ModuleNotFoundError(f"Drawing {name} needs the package pygame-ce. Install it with pip.")
    twin: Any = gymnasium.make(name, render_mode="rgb_array").unwrapped
    vis_gym.set_gym_params(twin, name, params)

    def paint(state: Any, _: Any) -> Any:
        twin.state, twin.last_u = vis_gym.get_gym_state(state, name), np.float64(getattr(state, "last_u", 0))
        return twin.render()

    return paint


def _unpaintable(name: str) -> ValueError:
    return ValueError(
        f"{name} cannot be drawn: it has no render method, and its observations are not images."
    )


def _coloured(obs: np.ndarray) -> np.ndarray:
    """Show grey or RGB as it is. Otherwise each channel has a colour, and later channels lie on top."""
    from matplotlib import colormaps

    if obs.ndim == 2 or obs.shape[-1] in (1, 3):
        return obs
    picture = np.zeros((*obs.shape[:2], 3))
    for channel, layer in enumerate(np.moveaxis(_in_unit_range(obs), -1, 0)):
        picture += layer[..., None] * (colormaps["tab10"](channel % 10)[:3] - picture)
    return picture


def _in_unit_range(image: np.ndarray) -> np.ndarray:
    return np.clip(image / (255 if image.dtype == np.uint8 else max(float(image.max()), 1)), 0, 1)


def _as_frame(picture: Any) -> Frame:
    image = np.atleast_3d(picture)
    if np.ndim(picture) not in (2, 3) or image.shape[-1] not in (1, 3, 4):
        raise ValueError(f"render must return a grey, RGB or RGBA image, but gave shape {np.shape(picture)}.")
    if image.dtype != np.uint8:
        image = np.round(255 * _in_unit_range(image)).astype(np.uint8)
    zoom = -(-_LEAST_SIDE // max(image.shape[:2]))
    return np.broadcast_to(image[..., :3], (*image.shape[:2], 3)).repeat(zoom, 0).repeat(zoom, 1)
