"""One episode of a policy, as a moving picture."""

import base64
import dataclasses
import io
from functools import partial
from operator import itemgetter
from typing import Any

import jax
import numpy as np
from jaxtyping import Array, Key

from rljax.config import check_count, check_name, check_positive, check_switch
from rljax.driving.evaluation import play
from rljax.envs import Env, Hosted
from rljax.experiment.painting import Frame, as_frame, painter
from rljax.faults import Faults
from rljax.keys import Seed, as_key, fast_key, split
from rljax.loop import rollout, subject
from rljax.loop.subject import AnyPolicy
from rljax.storage.folders import Location, locate

FORMATS = (".gif", ".webp", ".png")
MAX_FRAMES = 10_000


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

    It draws with the environment's `render(state)`, which returns an image; with gymnax's or Gymnasium's
    renderers; or from the observations, if they are images.
    """
    key, (policy, env), fps = as_key(key), subject.resolve(policy, env), float(check_positive("fps", fps))
    max_steps, explore = (
        check_count("max_steps", max_steps, high=MAX_FRAMES),
        check_switch("explore", explore),
    )
    if path is not None:
        check_name("animation format", locate(path).suffix, FORMATS)
    film = _film_outside if isinstance(env, Hosted) else _film
    pictures, episode_return = film(key, policy, env, max_steps, explore)
    animation = Animation(list(map(as_frame, pictures)), fps, episode_return)
    if path is not None:
        animation.save(path)
    return animation


def _film(
    key: Key[Array, ""], policy: AnyPolicy, env: Env, most: int, explore: bool
) -> tuple[list[Any], float]:
    paint = painter(env)
    states, steps, faults = jax.device_get(_play(key, policy, env, most, explore))
    faults.report(None)
    ended = steps.ended[:, 0]
    length = ended.argmax() + 1 if ended.any() else most
    scenes = (jax.tree.map(itemgetter((t, 0)), (states, steps.obs)) for t in range(length))
    return [paint(*scene) for scene in scenes], float(steps.reward[:length, 0].sum())


def _film_outside(
    key: Key[Array, ""], policy: AnyPolicy, env: Any, most: int, explore: bool
) -> tuple[list[Any], float]:
    pictures = []

    def watch(simulator: Any, view: Any) -> None:
        drawn = simulator.render()
        pictures.append(
            painter(env)(None, jax.tree.map(itemgetter(0), view.obs)) if drawn is None else np.array(drawn)
        )

    if isinstance(env.source, str) and len(getattr(env.spec.observation_space, "shape", ())) < 3:
        env = Hosted.of(env, render_mode="rgb_array")
    played = play(key, policy, env, 1, explore, most, watch)
    played.faults.report(None)
    return pictures, float(played.returns[0])


@partial(jax.jit, static_argnames=("length", "explore"))
def _play(
    key: Key[Array, ""], policy: AnyPolicy, env: Env, length: int, explore: bool
) -> tuple[Any, Any, Faults]:
    reset_key, play_key = split(fast_key(key), 2)
    act, memory = partial(policy.act, explore=explore), policy.initial_memory(env.spec.players)

    def step(streams: rollout.Streams, key: Array) -> tuple[rollout.Streams, Any]:
        moved, transition = rollout.step(streams, rollout.step_keys(key, 1), env, act, memory)
        return moved, (streams.situation.state, transition)

    states, steps = jax.lax.scan(step, rollout.reset(reset_key, env, 1, memory), split(play_key, length))[1]
    return states, steps, rollout.find_faults(steps, env.spec)
