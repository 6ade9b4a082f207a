"""Stored state, policy and shared types."""
