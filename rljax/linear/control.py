"""Action values from a log of any policy: LSTD-Q, and least-squares policy iteration."""

from collections.abc import Callable
from functools import partial, reduce
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jaxtyping import Array, Bool, Float, Int

from rljax import placement
from rljax.config import INT32_MAX, Real, check_count, check_fraction, check_real, is_traced
from rljax.dp import MDP, given, inputs
from rljax.kernels import stored
from rljax.linear import encoders, precision
from rljax.linear.features import Features
from rljax.linear.log import Data, Log, take
from rljax.linear.pairs import Chunk, NextChances, Pairs
from rljax.linear.policy import GreedyPolicy
from rljax.linear.regression import solve_model, solved

Weights = Float[Array, "A k"]


class LSPIResult(struct.PyTreeNode):
    """Where policy iteration stopped. `rljax.evaluate`, `collect` and `dp.evaluate_policy` take it."""

    policy: GreedyPolicy
    converged: Bool[Array, ""]
    """The last policy evaluated is greedy for its own values, in every next state of the log."""
    cycled: Bool[Array, ""]
    """The weights came back to earlier ones, so more iterations would only go round again."""
    iterations: Int[Array, ""]
    """How many policies were evaluated."""
    history: Float[Array, "iterations A k"]
    """The weights of each. Under a transformation, those past the last are NaN."""
    encoder: Float[Array, "Ak width"] | None
    """With a `width`, the matrix E of the last policy evaluated."""

    @property
    def weights(self) -> Weights:
        return self.policy.weights

    def __repr__(self) -> str:
        return f"LSPIResult(converged={self.converged}, cycled={self.cycled}, iterations={self.iterations})"


def lstdq(
    features: Any,
    actions: Any = None,
    rewards: Any = None,
    next_features: Any = None,
    terminated: Any = None,
    *,
    gamma: Real,
    policy: Any = None,
    next_actions: Any = None,
    ridge: Real = 0.0,
    basis: Any = None,
    width: int | None = None,
    num_actions: int | None = None,
    next_allowed: Any = None,
    sample_weights: Any = None,
) -> Weights:
    """Estimate a policy's action values, Q(s, a) = weights[a] · φ(s) (Lagoudakis & Parr 2003).

        (Σ φ(s, a) (φ(s, a) - γ Σ π(a'|s') φ(s', a'))ᵀ + ridge I) w = Σ φ(s, a) r

    Give either `policy`, or `next_actions`: what it does in each row's next state, as actions [n] or as
    probabilities [n, A]. The arguments are otherwise as in `lspi`.
    """
    if (policy is None) == (next_actions is None):
        raise TypeError("Say which policy to evaluate: pass either policy or next_actions.")
    log = Log(features, rewards, next_features, terminated, sample_weights, None, None, actions, next_allowed)
    data, task = _take(
        log._replace(next_actions=next_actions), basis, num_actions, policy, gamma, ridge, width
    )
    fit = _run(data, partial(_lstdq, task, data.log))
    return precision.narrowed(data.dtype, solved(fit.weights, fit.met))


def lspi(
    features: Any,
    actions: Any = None,
    rewards: Any = None,
    next_features: Any = None,
    terminated: Any = None,
    *,
    gamma: Real,
    policy: Any = None,
    ridge: Real = 0.0,
    basis: Any = None,
    width: int | None = None,
    max_iterations: int = 20,
    tolerance: Real = 1e-6,
    num_actions: int | None = None,
    next_allowed: Any = None,
    sample_weights: Any = None,
) -> LSPIResult:
    """Alternate LSTD-Q and greedy improvement on one log (Lagoudakis & Parr 2003).

    Args:
        features: [n, k] features of the states; with a `basis`, n observations. In place of the five
            arrays, pass a block from `rljax.collect`, or an `MDP`, in which every pair counts once.
        actions: [n].
        rewards: [n].
        next_features: Like `features`. Those after a termination are ignored.
        terminated: [n]; by default no episode terminates.
        gamma: The discount.
        policy: The first to evaluate, by default uniformly random: actions [S], probabilities [S, A], a
            function from one observation to either, or a result of planning or of `lspi`.
        ridge: Added to the diagonal. A singular system is solved without it too.
        basis: Features to compute from the observations, a chunk at a time. The result's policy keeps them.
        width: If given, fit an encoder of this width to each policy, as `fit_encoder` would to the features
            of pairs, and run LSTD-Q on the encoded features (Song et al. 2016). The weights returned, and
            those that `ridge` penalises, are for the features themselves: E w.
        max_iterations: The most policies to evaluate.
        tolerance: An action counts as greedy if it is this close to the best, as a share of the largest |V|.
        num_actions: By default the model's or the masks', or one more than the largest logged.
        next_allowed: [n, A], the actions that each next state allows.
        sample_weights: [n], how much each row counts.
    """
    log = Log(features, rewards, next_features, terminated, sample_weights, None, None, actions, next_allowed)
    data, task = _take(log, basis, num_actions, policy, gamma, ridge, width)
    limits = check_real("tolerance", tolerance), check_count("max_iterations", max_iterations)
    fit, end = _run(data, partial(_lspi, task, data.log, *limits), lambda result: result[0])
    history = end.history if is_traced(end) else end.history[: end.iterations]
    weights, history, encoder = precision.narrowed(
        data.dtype, (solved(fit.weights, fit.met), history, fit.encoder)
    )
    return LSPIResult(
        GreedyPolicy(data.basis, weights), end.converged, end.cycled, end.iterations, history, encoder
    )


class _Fit(NamedTuple):
    weights: Weights
    met: Bool[Array, ""]
    encoder: Float[Array, "Ak width"] | None


class _Task(struct.PyTreeNode):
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
            part, allowed = (
                pairs.log.at(numbers),
                None if chunk.next_allowed is None else chunk.next_allowed.T,
            )
            if part.next_actions is None:
                policy = partial(precision.call, self.policy) if callable(self.policy) else self.policy
                probs = given.chances("policy", policy, part.next_features, self.actions, allowed, float)
            else:
                rows = jnp.arange(len(numbers))
                probs = given.chances("next_actions", part.next_actions, rows, self.actions, allowed, float)
            return jnp.where(part.unused(), 0, probs.T)

        return pairs.each(chances, pairs.rows)

    def evaluator(self, pairs: Pairs) -> Callable[[NextChances], _Fit]:
        """Do once what every policy's evaluation has in common."""
        fixed = pairs.regression()
        whitening = None if self.width is None else encoders.Whitening.of(fixed, self.ridge)

        def evaluate(chances: NextChances) -> _Fit:
            onward = self.sound * pairs.onward(chances)
            if whitening is None or self.width is None:
                weights, met = fixed._replace(matrix=fixed.matrix - self.gamma * onward).solve(self.ridge)
                return _Fit(weights.reshape(self.actions, -1), met, None)
            # The decoder is a least-squares model of the encoded features, so its fixed point is LSTD's.
            encoder, decoder = whitening.reduced_rank(jnp.hstack([onward, fixed.target]), self.width)
            weights, met = solve_model(decoder[:, :-1] @ encoder, decoder[:, -1], self.gamma)
            return _Fit((encoder @ weights).reshape(self.actions, -1), met, encoder)

        return evaluate


@precision.jit
def _lstdq(task: _Task, log: Log) -> _Fit:
    pairs = Pairs.of(log, task.basis, task.actions, task.ridge)
    return task.evaluator(pairs)(task.first_chances(pairs))


class _Progress(NamedTuple):
    converged: Bool[Array, ""]
    cycled: Bool[Array, ""]
    iterations: Int[Array, ""]
    history: Float[Array, "max_iterations A k"]


@partial(precision.jit, static_argnames="max_iterations")
def _lspi(task: _Task, log: Log, tolerance: Real, max_iterations: int) -> tuple[_Fit, _Progress]:
    iterate: Any = partial(_iterate, max_iterations=max_iterations)
    if placement.on_cpu():  # One log at a time stays in the cache, and stops when it has converged.
        iterate = jax.custom_batching.sequential_vmap(iterate)
    return iterate(task, log, tolerance)


def _iterate(task: _Task, log: Log, tolerance: Real, max_iterations: int) -> tuple[_Fit, _Progress]:
    pairs = Pairs.of(log, task.basis, task.actions, task.ridge)
    evaluate = task.evaluator(pairs)

    def unfinished(state: tuple[NextChances, _Fit, _Progress]) -> Bool[Array, ""]:
        _, fit, so_far = state
        # A policy on the way may have all but singular equations, and still lead to a better one.
        stopped = so_far.converged | so_far.cycled | ~jnp.isfinite(fit.weights).all()
        return ~stopped & (so_far.iterations < max_iterations)

    def step(state: tuple[NextChances, _Fit, _Progress]) -> tuple[NextChances, _Fit, _Progress]:
        chances, _, so_far = state
        fit = evaluate(chances)
        worst = (jnp.zeros(pairs.rows.shape[1]),) * 2
        (shortfall, largest), greedy = pairs.scan(partial(_improve, fit.weights), worst, chances)
        converged = fit.met & (shortfall.max() <= tolerance * largest.max())
        cycled = ~converged & (so_far.history == fit.weights).all((1, 2)).any()
        history = so_far.history.at[so_far.iterations].set(fit.weights)
        return greedy, fit, _Progress(converged, cycled, so_far.iterations + 1, history)

    weights = jnp.zeros((task.actions, pairs.size))
    fit = _Fit(weights, jnp.bool(True), None if task.width is None else jnp.zeros((weights.size, task.width)))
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


def _take(
    log: Log, basis: Any, num_actions: int | None, policy: Any, gamma: Real, ridge: Real, width: int | None
) -> tuple[Data, _Task]:
    gamma, ridge = check_fraction("gamma", gamma), check_real("ridge", ridge)
    if isinstance(log.features, MDP) and num_actions is None:
        num_actions = log.features.num_actions
    data = take(log, basis, by_action=True)
    policy = None if policy is None else given.check_policy("policy", policy, float)
    actions = _count_actions(data, num_actions, policy)
    _check_choices(data, actions, policy)
    if width is not None:
        width = encoders.check_width(width, actions * data.basis.outline(data.log.features).size)
    return data, _Task(data.basis, policy, gamma, ridge, data.checks.spoil(1.0), actions, width)


def _count_actions(data: Data, num_actions: int | None, policy: Any) -> int:
    log = data.log
    if num_actions is not None:
        return check_count("num_actions", num_actions)
    for table in (log.next_allowed, log.next_actions, policy):
        if table is not None and not callable(table) and table.ndim == 2:
            return table.shape[1]
    if is_traced(log.actions):
        raise TypeError("The actions are traced, so they cannot be counted. Pass num_actions.")
    _check_indices(data, "actions", INT32_MAX)
    return int(np.max(log.actions)) + 1  # type: ignore[arg-type]


def _check_indices(data: Data, name: str, count: int, ignored: Any = False) -> None:
    column, limit = getattr(data.log, name), "" if count == INT32_MAX else f" to {count - 1}"
    data.checks.refuse(
        ~(inputs.is_index(column, count) | ignored),
        lambda row: (
            f"{name} must be whole numbers from 0{limit}, but has {column[row]} at {data.place(row)}."
        ),
    )


def _check_choices(data: Data, actions: int, policy: Any) -> None:
    log, ended = data.log, data.log.unused()
    _check_indices(data, "actions", actions)
    if log.next_allowed is not None:
        inputs.shaped("next_allowed", log.next_allowed, n_A=(len(ended), actions))
        data.checks.refuse(
            ~(log.next_allowed.any(1) | ended),
            lambda row: f"next_allowed has no action at {data.place(row)}, where the episode goes on.",
        )
    if (chosen := log.next_actions) is not None and chosen.ndim == 1:
        _check_indices(data, "next_actions", actions, ended)
    elif chosen is not None:
        data.checks.refuse(
            ~((chosen >= 0).all(1) & inputs.sums_to_one(1.0 * chosen.sum(1), actions) | ended),
            lambda row: (
                f"next_actions must be chances that sum to 1, but has {chosen[row]} at {data.place(row)}."
            ),
        )
    if policy is not None and not callable(policy):
        if getattr(log.next_features, "ndim", 0) != 1 or log.next_features.dtype.kind == "f":
            raise ValueError("A table needs states numbered by integers. Make policy a function of one row.")
        _check_indices(data, "next_features", len(policy), ended)


def _run(data: Data, work: Any, fit_of: Any = lambda fit: fit) -> Any:
    result = precision.widest(work)
    if not is_traced(result) and not np.isfinite(fit_of(result).weights).all():
        data.explain_non_finite()
        raise ValueError(
            "policy must give, in every next state, an allowed action or chances that sum to 1. "
            "If it does, the sums overflowed: scale down the features or the rewards."
        )
    return result
