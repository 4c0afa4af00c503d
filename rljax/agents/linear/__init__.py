"""Agents that are linear in given features."""

__all__: list[str] = []
