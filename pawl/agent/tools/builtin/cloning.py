"""`clone_agent`. The agent gives a name and a version; the place, the allowance and the limits are the owner's."""

import asyncio
from typing import Any

from pawl.agent.context import Builtin, ToolContext
from pawl.agent.tools.output import ToolOutput
from pawl.agent.tools.signatures import Signature
from pawl.base.errors import BadInput
from pawl.store.clones.registry import check_name

CLONE_AGENT = Signature(
    "clone_agent",
    "Clone yourself: make a separate agent called `name` from your live version, or from an earlier `version`. "
    "It gets a part of your daily budget, and none of your memory, files, secrets or channels.",
    {"name": str, "version": str},
    optional=frozenset({"version"}),
)


async def _clone(ctx: ToolContext, arguments: dict[str, Any]) -> ToolOutput:
    if not (ctx.is_owners and ctx.sender.has_authority and ctx.runtime.clone):
        raise BadInput("You can make a clone only in answer to your owner, where Pawl can tell it is they.")
    await asyncio.to_thread(ctx.runtime.clone, arguments["name"], arguments.get("version") or None)
    return _made(arguments["name"])


async def _pretend(ctx: ToolContext, arguments: dict[str, Any]) -> ToolOutput:
    check_name(arguments["name"])
    if version := arguments.get("version"):
        ctx.store.versions.formerly_adopted(version)
    return _made(arguments["name"])


def _made(name: str) -> ToolOutput:
    return ToolOutput(f"The clone {name} exists. Only your owner can start it, and has been told how.")


# Seldom wanted, so it takes no room in the prompt of every turn.
TOOLS = [Builtin(CLONE_AGENT, _clone, _pretend, group="clone", repeatable=True, indexed=False)]
