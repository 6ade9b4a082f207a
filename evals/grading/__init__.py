"""Deciding whether an episode's work passes its case."""
