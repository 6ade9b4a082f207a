"""Files and snapshots of the workspace."""

from runtime.context import Builtin

TOOLS: list[Builtin] = []
