"""Temporal activities: the workflows' steps that do I/O, and their payloads. Every one is safe to repeat."""
