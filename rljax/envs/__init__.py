"""Environments: the protocol, gymnax's behind it, and tasks written for it."""

from rljax.envs.blackjack import Blackjack
from rljax.envs.corridor import ShortCorridor
from rljax.envs.discretised import Discretised
from rljax.envs.finite import from_mdp
from rljax.envs.hosted import Hosted
from rljax.envs.maximisation_bias import MaximisationBias
from rljax.envs.pendulum import InvertedPendulum, PixelPendulum
from rljax.envs.protocol import Env, Outcome, Situation
from rljax.envs.registry import make, names
from rljax.envs.smax import Smax
from rljax.envs.sparse import SparseSwingUp
from rljax.envs.task import Task
from rljax.envs.wrappers import Masked

__all__ = [
    "Blackjack",
    "Discretised",
    "Env",
    "Hosted",
    "InvertedPendulum",
    "Masked",
    "MaximisationBias",
    "Outcome",
    "PixelPendulum",
    "ShortCorridor",
    "Situation",
    "Smax",
    "SparseSwingUp",
    "Task",
    "from_mdp",
    "make",
    "names",
]
