"""Random network distillation (Burda et al. 2019)."""

from typing import Any

import jax
import jax.numpy as jnp
from flax import linen as nn
from jaxtyping import Array, Float, Key

from rljax.agents.bonus.learnt import LearntBonus, Step
from rljax.config import Real, count
from rljax.keys import split
from rljax.networks import MLP
from rljax.networks.layers import Head
from rljax.networks.network import Params


class RND(LearntBonus, kw_only=True):
    """How badly a trained network predicts a fixed random one at the next observation."""

    fixed_params = ("target",)

    hidden: Any = (64,)
    outputs: int = count(16)
    """Width of the two networks' outputs."""

    def initial_params(self, key: Key[Array, ""], example: Step) -> Params:
        predictor, target = (self._network().init(own, example.next_obs) for own in split(key, 2))
        return {"predictor": predictor, "target": target}

    def novelty(self, params: Params, steps: Step) -> Float[Array, " N"]:
        guess, truth = (
            self._network().apply(params[name], steps.next_obs) for name in ("predictor", "target")
        )
        return ((guess - jax.lax.stop_gradient(truth)) ** 2).mean(-1)  # type: ignore[operator]

    def loss(self, params: Params, key: Key[Array, ""], batch: Step, data_size: Real) -> Float[Array, ""]:
        return jnp.where(batch.counts, self.novelty(params, batch), 0).mean()

    def _network(self) -> nn.Module:
        layers: Any = MLP(self.hidden), Head(self.outputs, gain=1.0)
        return nn.Sequential(layers)
