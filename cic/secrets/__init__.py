"""Redaction, and what a secret file is."""
