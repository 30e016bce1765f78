"""A task done in a scratch copy and returned as a patch."""
