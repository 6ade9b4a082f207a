"""Fuzzers for what Pawl reads from those that it does not trust. See benchmarks/fuzz/README.md."""
