"""Transports to chat services, and the hub that runs them."""
