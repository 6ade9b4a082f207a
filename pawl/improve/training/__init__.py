"""Collecting the examples that an adapter learns from."""
