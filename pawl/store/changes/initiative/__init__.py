"""Improving unasked: the owner's orders, what was attempted, what it may spend, and what the owner is told."""
