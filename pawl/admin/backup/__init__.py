"""Saves a whole agent to one file, and restores it. docs/backup.md describes the format."""
