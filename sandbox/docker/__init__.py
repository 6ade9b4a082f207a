"""The Docker backend: one container for each command."""
