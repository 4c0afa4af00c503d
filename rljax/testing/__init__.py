"""Contract checks for agents and environments, built in or your own.

Each raises `AssertionError`, naming the broken promise, so it can be the whole body of a test.
"""

from rljax.testing.agents import check_agent
from rljax.testing.envs import check_env

__all__ = ["check_agent", "check_env"]
