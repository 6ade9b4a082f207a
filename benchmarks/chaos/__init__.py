"""Faults at random under steady traffic and running changes. See docs/chaos.md."""
