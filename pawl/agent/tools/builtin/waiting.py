"""`wait`: the round is put aside, the conversation's workflow sleeps, and the round is run again."""

from datetime import UTC, datetime
from typing import Any

from pawl.agent.calls import Waiting
from pawl.agent.context import Builtin, ToolContext
from pawl.agent.tools.output import ToolOutput
from pawl.agent.tools.signatures import Signature
from pawl.base.errors import BadInput

MAX_SECONDS = 3600

WAIT = Signature(
    "wait",
    f"Wait up to {MAX_SECONDS} seconds, at no cost, before you look at something again.",
    {"seconds": int},
)


async def _wait(ctx: ToolContext, arguments: dict[str, Any]) -> ToolOutput:
    if not 0 < (seconds := arguments["seconds"]) <= MAX_SECONDS:
        raise BadInput(f"Wait for 1 to {MAX_SECONDS} seconds. For longer, schedule a task.")
    if ctx.control and (began := ctx.store.record.find(ctx.stream, ctx.call)):
        left = seconds - (datetime.now(UTC) - began.at).total_seconds()
        if left > 0 and [name for name, _ in ctx.store.turns.unanswered()].count(ctx.conversation) > 1:
            return ToolOutput("The wait was cut short by a new message. Finish this turn to read it.")
        if left > 0:
            raise Waiting(left)
    return ToolOutput(f"Waited {seconds} seconds.")


TOOLS = [Builtin(WAIT, _wait, _wait, group="time", repeatable=True)]
