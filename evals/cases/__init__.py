"""Cases and suites: what they are, where they come from, and which are sealed."""
