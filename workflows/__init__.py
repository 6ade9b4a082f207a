"""Temporal workflows, which decide the order of the steps. Their histories hold ids, never transcripts."""
