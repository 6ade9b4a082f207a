"""Scheduled tasks. The store decides which runs are due; Temporal only triggers the check at the right time."""
