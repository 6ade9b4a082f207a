"""The embedded open model: a process of its own that speaks the Anthropic Messages API."""
