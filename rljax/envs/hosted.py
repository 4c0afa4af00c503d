"""The stand-in, among pytrees, for a simulator that lives outside JAX. Gymnasium loads when one is made."""

import contextlib
import dataclasses
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, NoReturn

from jaxtyping import Array, Key

from rljax.config import Settings, static
from rljax.envs.protocol import Situation
from rljax.types import Action, Spec, Transition

if TYPE_CHECKING:
    from rljax.simulators.protocol import Simulator

_USUAL_MASK = "action_mask"


class Hosted(Settings):
    """How to open a simulator, and its spec. `rljax.host.make` makes one."""

    source: Any = static()
    """A Gymnasium id, a function that makes an environment, or a ready one."""
    options: dict[str, Any] = static()
    mask: str | None = static()
    spec: Spec = static()
    copies: int | None = static()
    """How many copies it comes in, if that is not ours to choose."""

    @staticmethod
    def of(env: Any, **options: Any) -> "Hosted":
        import gymnasium

        from rljax.simulators import sources

        if isinstance(env, Hosted):
            earlier = {"mask": env.mask, **({} if env.is_lent else env.options)}
            return Hosted.of(env.source, **earlier | options) if options else env
        if isinstance(env, gymnasium.Env | gymnasium.vector.VectorEnv):
            env = sources.Lent(env)
        elif isinstance(env, str):
            env = sources.check_id(env)
        elif not callable(env) and not isinstance(env, sources.Lent):
            raise TypeError(
                "env must be a Gymnasium id, a function that makes an environment, or a vector environment, "
                f"but got {type(env).__name__}. Environments written in JAX go to rljax.train."
            )
        asked = options.pop("mask", _USUAL_MASK)
        if options and isinstance(env, sources.Lent):
            raise ValueError(f"{next(iter(options))} cannot be set on an environment that is already made.")
        spec, mask, copies = sources.probe(env, options, asked)
        if asked not in (mask, _USUAL_MASK):
            raise ValueError(f"mask={asked!r} names nothing in the info that the simulator's reset gave.")
        return Hosted(env, env.settings() if isinstance(env, sources.Lent) else options, mask, spec, copies)

    @property
    def name(self) -> str:
        return self.source if isinstance(self.source, str) else getattr(self.source, "__name__", "The env")

    @property
    def is_lent(self) -> bool:
        return not (isinstance(self.source, str) or callable(self.source))

    def bare(self) -> "Hosted":
        """Leave out the source, so that simulators with one spec share their compiled programs."""
        return Hosted(None, {}, None, self.spec, None)

    def check_takes(self, num_envs: int) -> None:
        if self.copies not in (None, num_envs):
            raise ValueError(
                f"The agent has num_envs={num_envs}, but the environment comes in {self.copies} "
                f"{'copy' if self.copies == 1 else 'copies'}. Give the agent num_envs={self.copies}, or pass "
                "a function that makes one environment."
            )

    @contextlib.contextmanager
    def opened(self, size: int) -> Iterator["Simulator"]:
        from rljax.simulators import sources

        with sources.opened(self.source, self.options, self.mask, size) as simulator:
            if dataclasses.replace(simulator.spec, time_limit=self.spec.time_limit) != self.spec:
                raise ValueError(f"{self.name} was {self.spec}, but is now {simulator.spec}.")
            yield simulator

    def reset(self, key: Key[Array, ""]) -> Situation:
        """Give only the shapes. The simulator's own state never enters a run."""
        blank = Transition.blank(self.spec)
        return Situation(None, blank.obs, blank.allowed)

    def step(self, key: Key[Array, ""], state: Any, action: Action) -> NoReturn:
        raise TypeError(
            f"{self.name} is a simulator outside JAX. Use train, resume or evaluate from rljax.host, "
            "or rljax.sweep."
        )
