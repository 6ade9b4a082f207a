"""How well the grader reads replies."""
