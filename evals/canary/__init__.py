"""Judging a version by real use: in shadow, on a canary's share of traffic, and on probation."""
