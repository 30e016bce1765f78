"""Files, processes and tasks: plumbing that knows nothing of Codex, git or jobs."""
