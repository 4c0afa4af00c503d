"""Agents that are linear in given features."""
