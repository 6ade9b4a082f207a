"""The agent's network access: every request goes through Pawl, and only to hosts that the owner allows."""
