"""`clone_agent`. The agent gives a name and a version; the place, the allowance and the limits are the owner's."""

import asyncio
from typing import Any

from runtime.context import Builtin, Site, ToolOutput
from runtime.signatures import Signature
from substrate.errors import BadInput
from substrate.kin import check_name

CLONE_AGENT = Signature(
    "clone_agent",
    "Clone yourself: make a separate agent called `name` from your live version, or from an earlier `version`. "
    "It gets a part of your daily budget, and none of your memory, files, secrets or channels.",
    {"name": str, "version": str},
    optional=frozenset({"version"}),
)


async def _clone(site: Site, arguments: dict[str, Any]) -> ToolOutput:
    if not (site.is_owners and site.sender.has_authority and site.runtime.clone):
        raise BadInput("You can make a clone only in answer to your owner, where Pawl can tell it is they.")
    await asyncio.to_thread(site.runtime.clone, arguments["name"], arguments.get("version") or None)
    return _made(arguments["name"])


async def _pretend(site: Site, arguments: dict[str, Any]) -> ToolOutput:
    check_name(arguments["name"])
    if version := arguments.get("version"):
        site.store.versions.formerly_adopted(version)
    return _made(arguments["name"])


def _made(name: str) -> ToolOutput:
    return ToolOutput(f"The clone {name} exists. Only your owner can start it, and has been told how.")


# Seldom wanted, so it takes no room in the prompt of every turn.
TOOLS = [Builtin(CLONE_AGENT, _clone, _pretend, group="clone", repeatable=True, indexed=False)]
