"""The processes that keep Pawl running, their wiring, and their connection to Temporal."""
