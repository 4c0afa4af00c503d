"""Planning in finite MDPs, with a proven bound on the error. Everything composes with jit, vmap and grad."""

from rljax.dp import problems
from rljax.dp.average import AverageSolution, relative_value_iteration
from rljax.dp.bellman import (
    action_values,
    bellman_expectation,
    bellman_expectation_q,
    bellman_optimality,
    bellman_optimality_q,
    improve_policy,
)
from rljax.dp.estimation import estimate
from rljax.dp.horizon import backward_induction
from rljax.dp.layout import Layout
from rljax.dp.model import MDP
from rljax.dp.solution import ConvergenceError, History, Plan, Solution
from rljax.dp.solvers import (
    evaluate_policy,
    modified_policy_iteration,
    policy_iteration,
    soft_value_iteration,
    solve,
    value_iteration,
)
from rljax.dp.visits import occupancy

__all__ = [
    "MDP", "AverageSolution", "ConvergenceError", "History", "Layout", "Plan", "Solution", "action_values",
    "backward_induction", "bellman_expectation", "bellman_expectation_q", "bellman_optimality",
    "bellman_optimality_q", "estimate", "evaluate_policy", "improve_policy", "modified_policy_iteration",
    "occupancy", "policy_iteration", "problems", "relative_value_iteration", "soft_value_iteration",
    "solve", "value_iteration",
]  # fmt: skip
