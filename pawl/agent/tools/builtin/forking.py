"""`fork_conversation`. It is not for guests, who could otherwise name an event of the owner's."""

from typing import Any

from pawl.agent.context import Builtin, ToolContext
from pawl.agent.tools.output import ToolOutput
from pawl.agent.tools.signatures import Signature
from pawl.store.conversations.forks import Conversations, check_fork_name, no_such_event

FORK = Signature(
    "fork_conversation",
    "Start another conversation, called `name`, that shares this one's history, or any one's up to the `event` "
    "with that id. Files and memory are not forked.",
    {"name": str, "event": str},
    optional=frozenset({"event"}),
)


async def _fork(ctx: ToolContext, arguments: dict[str, Any]) -> ToolOutput:
    Conversations(ctx.store).fork(ctx.conversation, arguments.get("event") or None, arguments["name"])
    return _forked(arguments["name"])


async def _pretend(ctx: ToolContext, arguments: dict[str, Any]) -> ToolOutput:
    check_fork_name(arguments["name"])
    if (at := arguments.get("event")) and not (
        (event := ctx.store.record.get(at)) and event.stream == ctx.stream
    ):
        raise no_such_event(at)
    return _forked(arguments["name"])


def _forked(name: str) -> ToolOutput:
    return ToolOutput(
        f"Forked. You are still in this conversation. The user opens the other with `pawl chat -c '{name}'`."
    )


TOOLS = [Builtin(FORK, _fork, _pretend, group="history")]
