"""Multi-armed bandits: policies for your own loop, and thousands of simulated runs in one call."""

from rljax.bandits.curves import Curves, plot, plot_study, summary
from rljax.bandits.policies.linear import LinearThompson, LinUCB
from rljax.bandits.policies.optimism import KLUCB, UCB1
from rljax.bandits.policies.preferences import Exp3, GradientBandit
from rljax.bandits.policies.thompson import GaussianThompson, Thompson
from rljax.bandits.policies.values import EpsilonGreedy, Greedy, Softmax
from rljax.bandits.policy import Policy, State
from rljax.bandits.problem import Problem
from rljax.bandits.problems.custom import Custom
from rljax.bandits.problems.linear import Linear
from rljax.bandits.problems.table import Table
from rljax.bandits.problems.textbook import Bernoulli, Drifting, Gaussian, Testbed
from rljax.bandits.simulation import simulate

__all__ = [
    "KLUCB", "UCB1", "Bernoulli", "Curves", "Custom", "Drifting", "EpsilonGreedy", "Exp3", "Gaussian",
    "GaussianThompson", "GradientBandit", "Greedy", "LinUCB", "Linear", "LinearThompson", "Policy", "Problem",
    "Softmax", "State", "Table", "Testbed", "Thompson", "plot", "plot_study", "simulate", "summary",
]  # fmt: skip
