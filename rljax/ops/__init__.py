"""Pure array functions to embed in any JAX code.

Time is the first axis and actions are the last; any other axes are a batch. Termination drops the
bootstrap. Truncation keeps it and cuts the trace. Where a step has both, termination wins.
"""

from rljax.ops.distributions import Categorical, Gaussian, SquashedGaussian
from rljax.ops.losses import (
    clipped_surrogate_loss,
    huber_loss,
    policy_gradient_loss,
    quantile_loss,
    squared_loss,
)
from rljax.ops.policies import epsilon_greedy, greedy, pick, sample, softmax
from rljax.ops.returns import discounted_returns, gae, lambda_returns, n_step_returns
from rljax.ops.statistics import Moments, standardise
from rljax.ops.targets import double_q_target, expected_sarsa_target, q_learning_target, td_target
from rljax.ops.updates import (
    double_q_update,
    expected_sarsa_update,
    move_towards,
    q_learning_update,
    sarsa_update,
    td_update,
    trace_update,
)

__all__ = [
    "Categorical",
    "Gaussian",
    "Moments",
    "SquashedGaussian",
    "clipped_surrogate_loss",
    "discounted_returns",
    "double_q_target",
    "double_q_update",
    "epsilon_greedy",
    "expected_sarsa_target",
    "expected_sarsa_update",
    "gae",
    "greedy",
    "huber_loss",
    "lambda_returns",
    "move_towards",
    "n_step_returns",
    "pick",
    "policy_gradient_loss",
    "q_learning_target",
    "q_learning_update",
    "quantile_loss",
    "sample",
    "sarsa_update",
    "softmax",
    "squared_loss",
    "standardise",
    "td_target",
    "td_update",
    "trace_update",
]
