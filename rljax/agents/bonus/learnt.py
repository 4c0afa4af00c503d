"""What the bonuses with a network share: their own replay, its updates, and the scale of their novelty."""

from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import struct
from jaxtyping import Array, Bool, Float, Key

from rljax import spaces
from rljax.agents import descent
from rljax.agents.bonus.scale import MedianScale
from rljax.agents.descent import Optimizer, check_optimizer
from rljax.agents.normaliser import Normaliser
from rljax.clock import Clock, Time
from rljax.config import Real, Settings, check_count, check_positive, count, real, static
from rljax.keys import key_at, twin
from rljax.networks.network import Params, encode
from rljax.networks.torsos import join
from rljax.replay import Ring
from rljax.replay.ring import MAX_CAPACITY
from rljax.schedules import Rate, rate
from rljax.spaces import Discrete
from rljax.types import Action, Mean, Metrics, Obs, Spec, Transition


class Step(NamedTuple):
    """As replay keeps it, and with each part as a vector for the networks."""

    obs: Obs
    action: Action
    next_obs: Obs
    counts: Bool[Array, " N"]
    """False at a termination, whose successor means nothing."""


class LearntState(struct.PyTreeNode):
    params: Params
    opt_state: optax.OptState
    replay: Ring
    normaliser: Normaliser
    scale: MedianScale


class LearntBonus(Settings, kw_only=True):
    """A subclass adds `initial_params`, `novelty` and `loss`, which take `Step`s of vectors."""

    fixed_params: ClassVar[tuple[str, ...]] = ()
    """The entries of `params` that not even weight decay may move."""

    hidden: Any = static(
        (32,), lambda name, widths: tuple(check_count(name, x) for x in np.atleast_1d(widths))
    )
    """Widths of the network's hidden layers."""
    learning_rate: Rate = rate(3e-3)
    optimizer: Optimizer = static(optax.adam, check_optimizer)
    max_grad_norm: Real | None = real(None, check_positive)
    buffer_size: int = count(100_000, high=MAX_CAPACITY)
    """Transitions that its replay holds."""
    batch_size: int = count(64)
    train_every: int = count(256)
    """Environment steps between updates."""
    median_batches: int = count(10)
    """A novelty is divided by the mean of so many latest batches' medians."""
    median_steps: int = count(1000)
    """A batch is a block, or as many blocks as make this many steps."""

    def initial_params(self, key: Key[Array, ""], example: Step) -> Params:
        raise NotImplementedError

    def novelty(self, params: Params, steps: Step) -> Float[Array, " N"]:
        raise NotImplementedError

    def loss(self, params: Params, key: Key[Array, ""], batch: Step, data_size: Real) -> Float[Array, ""]:
        raise NotImplementedError

    def init(self, key: Key[Array, ""], spec: Spec) -> LearntState:
        obs, action = spaces.zeros(spec.observation_space, 1), spaces.zeros(spec.action_space, 1)
        example = _stored(spec, obs, action, obs, jnp.ones(1, bool))
        normaliser = Normaliser.of_observations(spec)
        params = self.initial_params(key, _vectors(normaliser, example))
        replay = Ring.empty(jax.tree.map(lambda leaf: leaf[0], example), self.buffer_size)
        return LearntState(
            params, descent.init(self, params), replay, normaliser, MedianScale.blank(self.median_batches)
        )

    def assess(self, state: LearntState, steps: Transition) -> Float[Array, "*batch"]:
        """Return the novelty of transitions before it is scaled, and learn nothing."""
        vectors = _vectors(state.normaliser, _flat(state.normaliser.spec, steps))
        return self.novelty(state.params, vectors).reshape(jnp.shape(steps.reward))

    def reward(
        self, state: LearntState, key: Key[Array, ""], block: Transition, clock: Time
    ) -> tuple[LearntState, Float[Array, "T N"], Metrics]:
        """Rate the block as the model stands, then update once for each multiple of `train_every` in it."""
        if block.reward.size > self.buffer_size:
            held = f"a block of {block.reward.size} steps, but is {self.buffer_size}"
            raise ValueError(f"The bonus's buffer_size must hold {held}.")
        clock, replay = Clock.at(clock), state.replay.add(_flat(state.normaliser.spec, block))
        state = state.replace(normaliser=state.normaliser.add_obs(block))
        novelty, counts = self.assess(state, block).astype(jnp.float32), ~block.terminated
        scale, scaled = state.scale.normalise(novelty, counts, self.median_steps)

        def update(
            k: Array, carry: tuple[Params, optax.OptState, Array]
        ) -> tuple[Params, optax.OptState, Array]:
            params, opt_state, total = carry
            due = clock.after((k + 1) * self.train_every - clock.phase(self.train_every))
            batch = _vectors(state.normaliser, replay.sample(key_at(key, due), self.batch_size))
            loss, grads = jax.value_and_grad(self.loss)(params, twin(key_at(key, due)), batch, replay.size)
            moved, opt_state = descent.step(self, params, opt_state, grads, due)
            moved |= {name: params[name] for name in self.fixed_params}
            return moved, opt_state, total + loss.astype(jnp.float32)

        updates = clock.firings(self.train_every, block.reward.size // state.normaliser.spec.players)
        params, opt_state, loss = jax.lax.fori_loop(
            0, updates, update, (state.params, state.opt_state, jnp.float32(0))
        )
        metrics: Metrics = {
            "novelty": Mean(jnp.where(counts, novelty, 0).sum(), counts.sum()),
            "loss": Mean(loss, updates),
        }
        return state.replace(params=params, opt_state=opt_state, replay=replay, scale=scale), scaled, metrics


def _stored(spec: Spec, obs: Obs, action: Action, next_obs: Obs, counts: Bool[Array, " N"]) -> Step:
    obs, next_obs = (spaces.compact(spec.observation_space, x) for x in (obs, next_obs))
    return Step(obs, spaces.clip(spec.action_space, action), next_obs, counts)


def _flat(spec: Spec, steps: Transition) -> Step:
    def rows(leaf: Array) -> Array:
        return jnp.reshape(leaf, (-1, *jnp.shape(leaf)[jnp.ndim(steps.reward) :]))

    obs, action, next_obs, ends = jax.tree.map(
        rows, (steps.obs, steps.action, steps.next_obs, steps.terminated)
    )
    # A terminal successor may be anything, and NaN times a weight of 0 would still be NaN.
    next_obs = jax.tree.map(
        lambda old, new: jnp.where(ends.reshape(-1, *[1] * (new.ndim - 1)), old, new), obs, next_obs
    )
    return _stored(spec, obs, action, next_obs, ~ends)


def _vectors(normaliser: Normaliser, steps: Step) -> Step:
    """Standardise the observations, bring the action into [-1, 1], and make whatever is discrete one-hot."""
    space, actions = normaliser.spec.observation_space, normaliser.spec.action_space
    obs, next_obs = (
        join(jax.tree.leaves(jax.tree.map(encode, space, normaliser.obs(x))))
        for x in (steps.obs, steps.next_obs)
    )
    if isinstance(actions, Discrete):
        action = encode(actions, steps.action)
    else:
        centre, radius = actions.centre_and_radius()
        action = (steps.action - centre) / radius
    return Step(obs, join([action]), next_obs, steps.counts)
