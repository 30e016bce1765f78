"""A job's data and rules. No actors."""
