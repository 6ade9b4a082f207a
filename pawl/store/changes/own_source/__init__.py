"""Proposals against Pawl's own source. They end as a branch in a staging clone, and are never adopted."""
