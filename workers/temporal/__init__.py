"""Pawl's side of Temporal outside a workflow: connecting, signalling, and the embedded server."""
