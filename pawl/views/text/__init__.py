"""Reports in words, for a terminal."""
