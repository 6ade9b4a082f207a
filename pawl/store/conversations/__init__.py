"""Conversations, their turns, and what is said and attached in them."""
