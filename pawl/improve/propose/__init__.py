"""Having the agent write proposals, and choosing one of them."""
