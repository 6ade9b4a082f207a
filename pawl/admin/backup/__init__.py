"""A whole agent in one file, and back again. docs/backup.md describes the format."""
