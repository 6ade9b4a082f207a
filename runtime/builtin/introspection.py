"""The agent's view of its own record."""

from runtime.context import Builtin

TOOLS: list[Builtin] = []
