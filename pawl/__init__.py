"""Pawl, an agent that improves itself: its command line, client and web console, and the layers under them."""
