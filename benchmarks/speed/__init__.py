"""Pawl's own cost, as ratios to bare Temporal and to itself: `python -m benchmarks.speed`."""
