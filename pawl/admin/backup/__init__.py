"""Saves a whole agent to one file, and restores it. docs/operations.md describes the format."""
