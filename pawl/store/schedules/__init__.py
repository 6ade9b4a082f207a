"""Scheduled tasks. The store decides what is due, and Temporal only rings the bell."""
