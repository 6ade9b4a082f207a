"""An agent's parent and clones."""
