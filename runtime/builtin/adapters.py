"""The agent's view of its channels."""

from runtime.context import Builtin

TOOLS: list[Builtin] = []
