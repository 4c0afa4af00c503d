"""The features, step size and trace that linear agents have in common. Each agent adds its own update."""

from functools import partial
from typing import Any, ClassVar, Literal

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jaxtyping import Array, Float, Key

from rljax import spaces
from rljax.agents.linear import traces
from rljax.agents.tabular.stepwise import Moment, Stepwise, flat_batch
from rljax.config import Real, check_fraction, choice, count, is_traced, real
from rljax.kernels import stored
from rljax.linear import Features, Fourier, OneHot, Polynomial, RadialBasis, Tiles
from rljax.linear.features import check_features
from rljax.linear.features.base import check_array
from rljax.linear.vectors import Vector
from rljax.schedules import Rate, rate, value_at
from rljax.spaces import Discrete, Spaces
from rljax.types import Obs, Spec, Transition

_USUAL_STEP = 0.1
_MOST_TILED_ENTRIES = 4


class LinearState(struct.PyTreeNode):
    weights: Float[Array, "*actions k"]
    """V(s) = weights · φ(s), or Q(s, a) = weights[a] · φ(s)."""
    largest: Float[Array, ""] | None
    """The largest |φ|² so far, which scales the default step size."""
    traces: Vector | None
    """One for each environment."""
    notes: Any
    """What else the agent keeps between steps."""
    spec: Spec = struct.field(pytree_node=False)


def usual_features(space: Spaces) -> Features:
    """One-hot for discrete observations, tiles for a few bounded entries, and otherwise 1 and the entries."""
    parts = jax.tree.leaves(space)
    boxes = [part for part in parts if not isinstance(part, Discrete)]
    if not boxes:
        return OneHot()
    bounded = all((np.abs([box.low, box.high]) < np.finfo(np.float32).max).all() for box in boxes)
    few = sum(np.prod(part.shape) for part in parts) <= _MOST_TILED_ENTRIES
    return Tiles() if bounded and few else Polynomial(1)


class SemiGradient(Stepwise, kw_only=True):
    """Moves its weights along a trace of features, w ← w + α δ z. No gradient flows through the target."""

    runs_per_group: ClassVar[int] = 32
    by_action: ClassVar[bool] = True

    features: Features | None = real(None, check_features)
    """Features from rljax.linear, a function of one observation, or a matrix [S, k]. By default one-hot
    for discrete observations, tiles for up to four bounded entries, and otherwise 1 and the entries."""
    learning_rate: Rate | None = rate(None)
    """The step size α. Without one, it is 0.1 divided by the largest squared norm of the features so far."""
    lam: Real | None = real(None, check_fraction)
    """λ, for an eligibility trace."""
    trace: Literal["accumulating", "replacing"] = choice("accumulating", "replacing")
    """Whether an active feature is added to its trace, or replaces it."""
    trace_steps: int = count(256)
    """With very many sparse features, a trace lists only this many latest steps, to stay cheap."""
    initial_weights: Any = real(0.0, partial(check_array, most_axes=2))
    """One number, [k], or [A, k]."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.trace != "accumulating" and self.lam is None:
            raise ValueError("There is no trace without lam. Pass that too.")

    def basis(self, spec: Spec) -> Features:
        """Return the features, with whatever they take from the observation space."""
        return (self.features or usual_features(spec.observation_space)).on(spec.observation_space)

    def outline(self, spec: Spec) -> Vector:
        """Return the shapes of φ(s), or of φ(s, a)."""
        if not isinstance(actions := spec.action_space, Discrete):
            raise ValueError(
                f"{type(self).__name__} needs discrete actions, but got {actions}. Use PPO, SAC or TD3."
            )
        like = self.basis(spec).outline(spaces.zeros(spec.observation_space, 1))
        return jax.eval_shape(lambda vector: vector.in_block(0, actions.n), like) if self.by_action else like

    def for_each_stream(self, vector: Vector) -> Vector:
        return jax.tree.map(lambda part: jnp.broadcast_to(part, (self.num_envs, *part.shape)), vector)

    def init(self, key: Key[Array, ""], spec: Spec) -> LinearState:
        basis = self.basis(spec)
        if self.trace == "replacing" and isinstance(basis, Fourier | Polynomial | RadialBasis):
            raise ValueError(
                f"Every feature of {type(basis).__name__} is always active, so a replacing trace would keep "
                "nothing. Use trace='accumulating', or binary features such as Tiles."
            )
        like, actions = self.outline(spec), spec.action_space.n  # type: ignore[union-attr]
        shape = (actions, like.size // actions) if self.by_action else (like.size,)
        if np.shape(self.initial_weights) not in ((), shape[-1:], shape):
            raise ValueError(
                f"initial_weights must be one number or have shape {shape}, "
                f"but got {np.shape(self.initial_weights)}."
            )
        trace = traces.blank(like, 1 if self.lam is None else self.trace_steps)
        return LinearState(
            weights=jnp.broadcast_to(jnp.asarray(self.initial_weights, jnp.float32), shape),
            largest=jnp.float32(0),
            traces=self.for_each_stream(trace),
            notes=None,
            spec=spec,
        )

    def for_acting(self, state: LinearState) -> LinearState:
        return state.replace(largest=None, traces=None, notes=None)

    def describe(self, state: LinearState, step: Transition) -> tuple[Vector, Vector]:
        here, there = (self._vector(state.spec, obs) for obs in (step.obs, step.next_obs))
        return stored((here, there.unless(step.terminated)))

    def estimates(self, state: LinearState, obs: Obs) -> Float[Array, "..."]:
        """Return weights · φ for a batch of any shape."""
        batch, flat = flat_batch(state.spec.observation_space, obs)
        found = jax.vmap(lambda one: estimate(state.weights, self._vector(state.spec, one)))(flat)
        if not is_traced(found) and np.isnan(found).any():
            self.basis(state.spec).matrix(flat)  # Refuses the observation at fault, if one is.
        return found.reshape(*batch, *found.shape[1:])

    def visit(
        self, state: LinearState, now: Moment, vector: Vector, link: Any = 1
    ) -> tuple[LinearState, Vector]:
        """Extend this stream's trace, z ← link γλ z + φ, and return it. An episode's first step starts it."""
        if self.lam is None:
            trace = vector
        else:
            fade = jnp.where(now.step.first, 0, link * self.gamma * self.lam)
            trace = traces.extended(row(state.traces, now), vector, fade, replacing=self.trace == "replacing")
        largest = jnp.maximum(state.largest, (now.state.values**2).sum())  # type: ignore[arg-type]
        return state.replace(traces=with_row(state.traces, now, trace), largest=largest), trace

    def step_size(self, state: LinearState, now: Moment) -> Float[Array, ""]:
        if self.learning_rate is None:
            return self.usual_step(state)
        return value_at(self.learning_rate, now.clock)

    def usual_step(self, state: LinearState) -> Float[Array, ""]:
        """Dividing by each step's own |φ|² would weigh the states anew, and so move the fixed point."""
        usual: Any = _USUAL_STEP
        if self.lam is not None and self.trace == "accumulating":  # It can grow to |φ| / (1 - γλ).
            usual = jnp.clip(1 - self.gamma * self.lam, _USUAL_STEP / 10, _USUAL_STEP)
        return jnp.where(state.largest == 0, 0, usual / state.largest)

    def moved(self, state: LinearState, now: Moment, direction: Vector, error: Any) -> LinearState:
        """w ← w + α error direction."""
        weights = direction.added_to(state.weights.ravel(), stored(self.step_size(state, now) * error))
        return state.replace(weights=weights.reshape(state.weights.shape))

    def _vector(self, spec: Spec, obs: Obs) -> Vector:
        return self.basis(spec).vector(obs).astype(jnp.float32)


def estimate(weights: Float[Array, "*actions k"], features: Vector) -> Float[Array, "*actions"]:
    """Left to fuse into later kernels, a read might come after the write, so XLA would copy the weights."""
    return stored(features.dot(weights))


def row(streams: Any, now: Moment) -> Any:
    """Pick this stream's part of what is kept for each."""
    return jax.tree.map(lambda rows: rows[now.stream], streams)


def with_row(streams: Any, now: Moment, own: Any) -> Any:
    return jax.tree.map(lambda rows, new: rows.at[now.stream].set(new), streams, own)
