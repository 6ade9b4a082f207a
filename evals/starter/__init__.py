"""The starter suite: one family of generated cases to a file. docs/cases.md lists them.

Each file is run alone in a sandbox, so it uses only the standard library and shares nothing with the others.
Its `generate(rng)` returns one case as plain JSON data, and depends on nothing but `rng`.
"""
