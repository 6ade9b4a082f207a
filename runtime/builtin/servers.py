"""The tools of the MCP servers that the owner has added."""

from runtime.context import Builtin
from substrate.store import Store


def tools(store: Store) -> list[Builtin]:
    return []
