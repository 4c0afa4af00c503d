"""One step of gradient descent, as every agent with a network takes it."""

from collections.abc import Callable
from functools import partial
from typing import Any, Protocol

import optax

from rljax.clock import Time
from rljax.config import Real
from rljax.networks.network import Params
from rljax.schedules import Rate, value_at

Optimizer = Callable[[Any], optax.GradientTransformation]
"""An optax factory, from a learning rate to a transformation."""


# These run faster on one flat vector. Others may look at layers, and would silently change.
_ELEMENTWISE = (optax.adam, optax.radam, optax.rmsprop, optax.sgd)


class Descends(Protocol):
    @property
    def optimizer(self) -> Optimizer: ...
    @property
    def learning_rate(self) -> Rate: ...
    @property
    def max_grad_norm(self) -> Real | None: ...


def check_optimizer(name: str, value: Any) -> Optimizer:
    if not callable(value):
        raise TypeError(
            f"{name} must be a function of the learning rate, such as optax.adam or "
            f"functools.partial(optax.sgd, momentum=0.9), but got {type(value).__name__}."
        )
    return value


def _optimizer(agent: Descends, clock: Time) -> optax.GradientTransformation:
    optimizer = agent.optimizer(value_at(agent.learning_rate, clock))
    if agent.max_grad_norm is not None:
        optimizer = optax.chain(optax.clip_by_global_norm(agent.max_grad_norm), optimizer)
    factory = agent.optimizer.func if isinstance(agent.optimizer, partial) else agent.optimizer
    return optax.flatten(optimizer) if factory in _ELEMENTWISE else optimizer


def init(agent: Descends, params: Params) -> optax.OptState:
    return _optimizer(agent, 0).init(params)


def step(
    agent: Descends, params: Params, opt_state: optax.OptState, grads: Params, clock: Time
) -> tuple[Params, optax.OptState]:
    updates, opt_state = _optimizer(agent, clock).update(grads, opt_state, params)
    return optax.apply_updates(params, updates), opt_state
