"""`remember`, `recall` and `forget`."""

from runtime.context import Builtin

TOOLS: list[Builtin] = []
