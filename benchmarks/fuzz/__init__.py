"""Fuzzers for what Pawl reads from those that it does not trust. See docs/fuzzing.md."""
