"""Everything that judges a version: cases, episodes, grading, the gate, canaries, weaknesses and the case writer."""
