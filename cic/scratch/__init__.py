"""The copy of the user's files that a run works in."""
