"""`list_weaknesses`: shows the agent the weaknesses found in its record. It can neither add nor dismiss one."""

import asyncio
from typing import Any

from pawl.agent.context import Builtin, ToolContext
from pawl.agent.tools.output import ToolOutput
from pawl.agent.tools.signatures import Signature

MAX_LISTED = 10
NONE = ToolOutput("The record shows no weakness.")
# It quotes the owner's other conversations, and anyone can write under an unverified name.
NOT_VERIFIED = ToolOutput("Only a sender who is known to be the owner can be shown these.", is_error=True)

LIST_WEAKNESSES = Signature(
    "list_weaknesses", "List what the record shows you to be bad at, the worst first.", {}
)


async def _list(ctx: ToolContext, _arguments: dict[str, Any]) -> ToolOutput:
    if not ctx.sender.verified:
        return NOT_VERIFIED
    found = await asyncio.to_thread(ctx.runtime.weaknesses)
    lines = [f"{each.id} [{each.kind}] {each.summary}" for each in found[:MAX_LISTED]]
    more = [f"There are {len(found) - MAX_LISTED} more."] if len(found) > MAX_LISTED else []
    return ToolOutput("\n".join(["As your owner is told them:", *lines, *more])) if found else NONE


async def _list_nothing(_ctx: ToolContext, _arguments: dict[str, Any]) -> ToolOutput:
    return NONE


TOOLS = [Builtin(LIST_WEAKNESSES, _list, _list_nothing, group="history", repeatable=True)]
