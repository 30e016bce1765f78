"""Requests, results and errors. Every published schema is derived from here."""
