"""Looking after a home: backup, erasure, garbage collection, export and clones."""
