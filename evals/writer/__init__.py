"""Writes and verifies new cases with a model. It runs no harness, and shares nothing with the proposer."""
