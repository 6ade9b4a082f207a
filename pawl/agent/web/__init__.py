"""The network, as the agent gets it: only through the substrate, and only where the owner allows."""
