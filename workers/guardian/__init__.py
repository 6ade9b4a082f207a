"""The process that keeps Temporal, the embedded model, the worker and the console running."""
