"""A structured review of git changes."""
