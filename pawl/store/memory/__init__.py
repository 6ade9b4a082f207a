"""The agent's notes and the owner's rules."""
