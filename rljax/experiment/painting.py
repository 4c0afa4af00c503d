"""From an environment's state or observation to a picture."""

import io
from collections.abc import Callable
from typing import Any

import numpy as np
from jaxtyping import UInt8

from rljax.envs.gymnax_adapter import GymnaxEnv
from rljax.envs.hosted import Hosted
from rljax.networks.torsos import channels_last
from rljax.packages import require_package
from rljax.spaces import Box

Frame = UInt8[np.ndarray, "height width 3"]
Painter = Callable[[Any, Any], Any]
"""From an environment's state and observation to a picture."""

_LEAST_SIDE = 240


def painter(env: Any) -> Painter:
    if hasattr(env, "render"):  # A task's state is paired with the time.
        return lambda state, _: env.render(state[0] if hasattr(env, "advance") else state)
    space = env.spec.observation_space
    if isinstance(space, Box) and (env.spec.frame_stack > 1 or channels_last(space.shape) != space.shape):
        return lambda _, obs: obs[-1]
    is_image = isinstance(space, Box) and len(space.shape) in (2, 3) and min(space.shape[:2]) > 2
    if isinstance(env, GymnaxEnv) and not is_image:
        return _gymnax_painter(env)
    if is_image:
        return lambda _, obs: _coloured(obs)
    if hasattr(env, "env"):
        return painter(env.env)
    if isinstance(env, Hosted):
        raise ValueError(f"To draw {env.name}, make it with render_mode='rgb_array'.")
    raise _unpaintable(getattr(env, "name", type(env).__name__))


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

    require_package("pygame", "pygame-ce", f"Drawing {name}")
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


def as_frame(picture: Any) -> Frame:
    image = np.atleast_3d(picture)
    if np.ndim(picture) not in (2, 3) or image.shape[-1] not in (1, 3, 4):
        raise ValueError(f"render must return a grey, RGB or RGBA image, but gave shape {np.shape(picture)}.")
    if image.dtype != np.uint8:
        image = np.round(255 * _in_unit_range(image)).astype(np.uint8)
    zoom = -(-_LEAST_SIDE // max(image.shape[:2]))
    return np.broadcast_to(image[..., :3], (*image.shape[:2], 3)).repeat(zoom, 0).repeat(zoom, 1)
