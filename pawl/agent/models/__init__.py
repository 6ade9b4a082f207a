"""Calling a model: protocols, routing, fallbacks and metering."""
