"""The compiled part of LSTD-Q and LSPI: evaluating one policy on a log, and improving it in turns."""

from collections.abc import Callable
from functools import partial, reduce
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, Bool, Float, Int

from rljax import placement
from rljax.config import Real
from rljax.dp import given
from rljax.kernels import stored
from rljax.linear import encoders, precision
from rljax.linear.features import Features
from rljax.linear.log import Log
from rljax.linear.pairs import Chunk, NextChances, Pairs
from rljax.linear.regression import solve_model

Weights = Float[Array, "A k"]


class Fit(NamedTuple):
    weights: Weights
    met: Bool[Array, ""]
    encoder: Float[Array, "Ak width"] | None


class Task(struct.PyTreeNode):
    basis: Features
    policy: Any
    gamma: Real
    ridge: Real
    sound: Float[Array, ""]
    """1, or NaN if the log is traced and malformed."""
    actions: int = struct.field(pytree_node=False)
    width: int | None = struct.field(pytree_node=False)

    def first_chances(self, pairs: Pairs) -> NextChances:
        def chances(chunk: Chunk, numbers: Array) -> Array:
            part = pairs.log.at(numbers)
            allowed = None if chunk.next_allowed is None else chunk.next_allowed.T
            if part.next_actions is None:
                policy = partial(precision.call, self.policy) if callable(self.policy) else self.policy
                probs = given.chances("policy", policy, part.next_features, self.actions, allowed, float)
            else:
                rows = jnp.arange(len(numbers))
                probs = given.chances("next_actions", part.next_actions, rows, self.actions, allowed, float)
            return jnp.where(part.unused(), 0, probs.T)

        return pairs.each(chances, pairs.rows)

    def evaluator(self, pairs: Pairs) -> Callable[[NextChances], Fit]:
        """Do once what every policy's evaluation has in common."""
        fixed = pairs.regression()
        whitening = None if self.width is None else encoders.Whitening.of(fixed, self.ridge)

        def fit(chances: NextChances) -> Fit:
            onward = self.sound * pairs.onward(chances)
            if whitening is None or self.width is None:
                weights, met = fixed._replace(matrix=fixed.matrix - self.gamma * onward).solve(self.ridge)
                return Fit(weights.reshape(self.actions, -1), met, None)
            # The decoder is a least-squares model of the encoded features, so its fixed point is LSTD's.
            encoder, decoder = whitening.reduced_rank(jnp.hstack([onward, fixed.target]), self.width)
            weights, met = solve_model(decoder[:, :-1] @ encoder, decoder[:, -1], self.gamma)
            return Fit((encoder @ weights).reshape(self.actions, -1), met, encoder)

        return fit


@precision.jit
def evaluate(task: Task, log: Log) -> Fit:
    pairs = Pairs.of(log, task.basis, task.actions, task.ridge)
    return task.evaluator(pairs)(task.first_chances(pairs))


class _Progress(NamedTuple):
    converged: Bool[Array, ""]
    cycled: Bool[Array, ""]
    iterations: Int[Array, ""]
    history: Float[Array, "max_iterations A k"]


@partial(precision.jit, static_argnames="max_iterations")
def iterate(task: Task, log: Log, tolerance: Real, max_iterations: int) -> tuple[Fit, _Progress]:
    loop: Any = partial(_iterate, max_iterations=max_iterations)
    if placement.on_cpu():  # One log at a time stays in the cache, and stops when it has converged.
        loop = jax.custom_batching.sequential_vmap(loop)
    return loop(task, log, tolerance)


def _iterate(task: Task, log: Log, tolerance: Real, max_iterations: int) -> tuple[Fit, _Progress]:
    pairs = Pairs.of(log, task.basis, task.actions, task.ridge)
    fit_to = task.evaluator(pairs)

    def unfinished(state: tuple[NextChances, Fit, _Progress]) -> Bool[Array, ""]:
        _, fit, so_far = state
        # A policy on the way may have all but singular equations, and still lead to a better one.
        stopped = so_far.converged | so_far.cycled | ~jnp.isfinite(fit.weights).all()
        return ~stopped & (so_far.iterations < max_iterations)

    def step(state: tuple[NextChances, Fit, _Progress]) -> tuple[NextChances, Fit, _Progress]:
        chances, _, so_far = state
        fit = fit_to(chances)
        worst = (jnp.zeros(pairs.rows.shape[1]),) * 2
        (shortfall, largest), greedy = pairs.scan(partial(_improve, fit.weights), worst, chances)
        converged = fit.met & (shortfall.max() <= tolerance * largest.max())
        cycled = ~converged & (so_far.history == fit.weights).all((1, 2)).any()
        history = so_far.history.at[so_far.iterations].set(fit.weights)
        return greedy, fit, _Progress(converged, cycled, so_far.iterations + 1, history)

    weights = jnp.zeros((task.actions, pairs.size))
    fit = Fit(weights, jnp.bool(True), None if task.width is None else jnp.zeros((weights.size, task.width)))
    history = jnp.full((max_iterations, *weights.shape), jnp.nan, weights.dtype)
    progress = _Progress(jnp.bool(False), jnp.bool(False), jnp.int32(0), history)
    return jax.lax.while_loop(unfinished, step, (task.first_chances(pairs), fit, progress))[1:]


def _improve(
    weights: Weights, worst: Any, chunk: Chunk, chances: Float[Array, "A length"]
) -> tuple[Any, Array]:
    """Return the greedy chances. `worst` is the most that the old ones fell short, and the largest |V|."""
    q = chunk.there.dot(weights)
    open_q = q if chunk.next_allowed is None else jnp.where(chunk.next_allowed, q, -jnp.inf)
    # Here the actions are on the first axis, so that the rows vectorise. A reduction over it would not.
    best = stored(reduce(jnp.maximum, open_q))
    greedy = (open_q == best).astype(q.dtype)
    shortfall = sum(chance * (best - value) for chance, value in zip(chances, q, strict=True))
    return (jnp.maximum(worst[0], shortfall), jnp.maximum(worst[1], abs(best))), greedy / sum(greedy)
