"""Codex in Claude."""

__version__ = "0.2.0"
