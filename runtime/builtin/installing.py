"""Installing tools and skills, and reading a skill."""

from runtime.context import Builtin

TOOLS: list[Builtin] = []
