"""What every layer uses, and that knows nothing of an agent's state."""
