"""`web_fetch` and `web_search`."""

from runtime.context import Builtin

TOOLS: list[Builtin] = []
