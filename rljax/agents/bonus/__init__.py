"""Rewards for novelty, and the wrapper that gives them to any agent."""
