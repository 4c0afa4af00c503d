"""Action values from a log of any policy: LSTD-Q, and least-squares policy iteration."""

from functools import partial
from typing import Any

import numpy as np
from flax import struct
from jaxtyping import Array, Bool, Float, Int

from rljax.config import Real, check_count, check_fraction, check_real, is_traced
from rljax.dp import MDP, given
from rljax.linear import encoders, precision
from rljax.linear.choices import check_choices, count_actions
from rljax.linear.iteration import Task, Weights, evaluate, iterate
from rljax.linear.log import Data, Log
from rljax.linear.policy import GreedyPolicy
from rljax.linear.reading import take
from rljax.linear.regression import solved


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
    fit = _run(data, partial(evaluate, task, data.log))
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
    fit, end = _run(data, partial(iterate, task, data.log, *limits), lambda result: result[0])
    history = end.history if is_traced(end) else end.history[: end.iterations]
    weights, history, encoder = precision.narrowed(
        data.dtype, (solved(fit.weights, fit.met), history, fit.encoder)
    )
    return LSPIResult(
        GreedyPolicy(data.basis, weights), end.converged, end.cycled, end.iterations, history, encoder
    )


def _take(
    log: Log, basis: Any, num_actions: int | None, policy: Any, gamma: Real, ridge: Real, width: int | None
) -> tuple[Data, Task]:
    gamma, ridge = check_fraction("gamma", gamma), check_real("ridge", ridge)
    if isinstance(log.features, MDP) and num_actions is None:
        num_actions = log.features.num_actions
    data = take(log, basis, by_action=True)
    policy = None if policy is None else given.check_policy("policy", policy, float)
    actions = count_actions(data, num_actions, policy)
    check_choices(data, actions, policy)
    if width is not None:
        width = encoders.check_width(width, actions * data.basis.outline(data.log.features).size)
    return data, Task(data.basis, policy, gamma, ridge, data.checks.spoil(1.0), actions, width)


def _run(data: Data, work: Any, fit_of: Any = lambda fit: fit) -> Any:
    result = precision.widest(work)
    if not is_traced(result) and not np.isfinite(fit_of(result).weights).all():
        data.explain_non_finite()
        raise ValueError(
            "policy must give, in every next state, an allowed action or chances that sum to 1. "
            "If it does, the sums overflowed: scale down the features or the rewards."
        )
    return result
