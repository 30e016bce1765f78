"""Codex in Claude."""

__version__ = "0.1.0"
