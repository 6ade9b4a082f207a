"""Checking a candidate before it meets the gate."""
