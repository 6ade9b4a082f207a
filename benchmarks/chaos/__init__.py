"""Faults at random under steady traffic and running changes. See benchmarks/chaos/README.md."""
