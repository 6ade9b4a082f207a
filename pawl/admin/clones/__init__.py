"""Making a clone, and finding an agent's relatives."""
