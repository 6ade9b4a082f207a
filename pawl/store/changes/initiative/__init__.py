"""State of the loop that improves the agent unasked: its settings, attempts, limits and reports to the owner."""
