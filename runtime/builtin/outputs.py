"""Reading an output that was too long to show."""

from runtime.context import Builtin

TOOLS: list[Builtin] = []
