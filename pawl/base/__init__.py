"""Utilities and types that every layer may import. None of them reads an agent's stored state."""
