"""All knowledge of the Codex CLI."""
