"""Hear: a model reads what the owner types, for complaints and for what is to be kept as a rule."""
