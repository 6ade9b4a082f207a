"""Scheduled tasks."""

from runtime.context import Builtin

TOOLS: list[Builtin] = []
