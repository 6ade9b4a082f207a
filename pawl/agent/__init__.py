"""Running one round of the harness: the broker, models and tools."""
