"""Checking a candidate before it goes to the gate."""
