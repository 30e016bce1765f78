"""Codex in Claude."""

__version__ = "0.3.0"
