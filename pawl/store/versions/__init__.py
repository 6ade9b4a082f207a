"""Versions of the harness, and their mirror in git."""
