"""Environments made from other environments."""

import dataclasses
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Key

from rljax.config import Settings, real, static
from rljax.envs.protocol import Env, Outcome, Situation
from rljax.envs.registry import make
from rljax.types import Action, Obs, Spec


class Masked(Settings):
    """`env`, allowing only the actions that `allowed(obs)` marks true."""

    env: Env = real(check=lambda _, env: make(env))
    allowed: Callable[[Obs], Any] = static()

    @property
    def spec(self) -> Spec:
        return dataclasses.replace(self.env.spec, masked=True)

    def reset(self, key: Key[Array, ""]) -> Situation:
        return self._restrict(self.env.reset(key))

    def step(self, key: Key[Array, ""], state: Any, action: Action) -> tuple[Situation, Outcome]:
        situation, outcome = self.env.step(key, state, action)
        next_allowed = self._mask(outcome.next_obs, outcome.next_allowed)
        return self._restrict(situation), outcome._replace(next_allowed=next_allowed)

    def _restrict(self, situation: Situation) -> Situation:
        return situation._replace(allowed=self._mask(situation.obs, situation.allowed))

    def _mask(self, obs: Obs, inner: Bool[Array, " actions"] | None) -> Bool[Array, " actions"]:
        of_team = self.allowed if self.spec.players == 1 else jax.vmap(self.allowed)
        allowed = jnp.asarray(of_team(obs)).astype(bool)
        return allowed if inner is None else allowed & inner
