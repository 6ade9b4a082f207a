"""The agent's view of its own changes: `list_changes`, `request_change` and `request_rollback`."""

import asyncio
from typing import Any, Literal

from pawl.agent.context import Builtin, ToolContext
from pawl.agent.tools.output import ToolOutput
from pawl.agent.tools.signatures import Signature
from pawl.base.encoding import digest
from pawl.base.errors import BadInput
from pawl.base.wording import excerpt
from pawl.store.changes import rollback
from pawl.store.changes.change import Change
from pawl.store.changes.states import OPEN
from pawl.store.conversations.turns import check_text
from pawl.store.store import Store

MAX_LISTED = 20
MAX_OPEN_REQUESTS = 5
NO_CHANGES = "No changes have been tried yet."

LIST_CHANGES = Signature(
    "list_changes",
    "List the changes tried on your own code. Give an id to read one.",
    {"id": str},
    optional=frozenset({"id"}),
)
REQUEST_CHANGE = Signature(
    "request_change",
    "Ask for a tested change to your own tools or prompts.",
    {"goal": str, "surface": Literal["tool", "note", "skill"]},
    optional=frozenset({"surface"}),
)
REQUEST_ROLLBACK = Signature(
    "request_rollback",
    "Ask to undo a change to your own code. Leave out the id for the newest.",
    {"reason": str, "id": str},
    optional=frozenset({"reason", "id"}),
)
NOTHING_TO_UNDO = ToolOutput("No change is in force, so there is nothing to undo.", is_error=True)


def _summary(change: Change) -> str:
    """One line about a change, from these fields alone, so that sealed figures, cost and timing stay hidden."""
    if change.own_source:  # Its reason may quote Pawl's source, with the graders and the generators.
        return f"{change.id} [{change.state}] A change to Pawl itself, which is not yours to read."
    paths = f" ({', '.join(change.paths)})" if change.paths else ""
    return f"{change.id} [{change.state}] {excerpt(change.goal, 300)}{paths}: {excerpt(change.reason, 600)}"


async def _list(ctx: ToolContext, arguments: dict[str, Any]) -> ToolOutput:
    changes = ctx.runtime.store.changes
    everything = changes.all()
    if not (wanted := arguments.get("id")):
        return ToolOutput("\n".join(map(_summary, everything[::-1][:MAX_LISTED])) or NO_CHANGES)
    for change in everything:
        if change.id == wanted:
            return ToolOutput(f"{_summary(change)}\n\n{changes.diff_for_agent(change)}")
    return _unknown(wanted)


async def _list_nothing(_ctx: ToolContext, arguments: dict[str, Any]) -> ToolOutput:
    return _unknown(wanted) if (wanted := arguments.get("id")) else ToolOutput(NO_CHANGES)


def _unknown(change_id: str) -> ToolOutput:
    return ToolOutput(f"There is no change {change_id!r}. Leave out the id to list them.", is_error=True)


def check_room(store: Store, *, to_confirm: bool = False) -> None:
    """Raise if too many changes are open. The owner's installs count apart, so the agent's cannot crowd them out."""
    open_ = store.changes.all(*OPEN)
    if (
        sum(each.is_owner_install if to_confirm else each.origin == "agent" for each in open_)
        >= MAX_OPEN_REQUESTS
    ):
        raise BadInput(f"{MAX_OPEN_REQUESTS} of your changes are open. Wait for one to end.")


async def _request(ctx: ToolContext, arguments: dict[str, Any]) -> ToolOutput:
    store = ctx.runtime.store
    check_text(arguments["goal"], "goal")
    quote = await asyncio.to_thread(ctx.runtime.quote)
    with store.db.transaction():
        check_room(store)
        change = store.changes.request("agent", arguments["goal"])
        if surface := arguments.get("surface"):
            store.changes.advance(change.id, surface=surface)
    if ctx.control:
        await ctx.control.enqueue_change(change.id)
    return queued(change.id, quote)


async def _request_nothing(ctx: ToolContext, arguments: dict[str, Any]) -> ToolOutput:
    return queued(imagined_id(arguments["goal"]), await asyncio.to_thread(ctx.runtime.quote))


def imagined_id(goal: str) -> str:
    """A made-up id for a change that a turn under test asked for, and that was not really made."""
    return f"change-{digest(goal.encode())[:12]}"


def queued(change_id: str, quote: str = "") -> ToolOutput:
    return ToolOutput(f"Queued as {change_id}. It takes effect only if it proves better. {quote}".strip())


async def _undo(ctx: ToolContext, arguments: dict[str, Any]) -> ToolOutput:
    store, wanted = ctx.runtime.store, arguments.get("id")
    with store.db.transaction():
        canaries = (store.changes.get(watch.change) for watch in store.watches.running("canary"))
        newest = [*canaries, *filter(None, [rollback.newest(store)])]
        found = [each for each in store.changes.all() if each.id == wanted] if wanted else newest[:1]
        if not found:
            return _unknown(wanted) if wanted else NOTHING_TO_UNDO
        if (change := found[0]).state not in ("adopted", "canary"):
            return ToolOutput(f"{change.id} is {change.state}, so there is nothing to undo.", is_error=True)
        if rollback.on_request(store, change, excerpt(" ".join(arguments.get("reason", "").split()), 300)):
            return ToolOutput(f"{change.id} is undone, from your next turn.")
    return ToolOutput(f"Only the owner can undo {change.id}, and has been asked to.")


async def _undo_nothing(_ctx: ToolContext, arguments: dict[str, Any]) -> ToolOutput:
    return _unknown(wanted) if (wanted := arguments.get("id")) else NOTHING_TO_UNDO


TOOLS = [
    Builtin(LIST_CHANGES, _list, _list_nothing),
    Builtin(REQUEST_CHANGE, _request, _request_nothing),
    Builtin(REQUEST_ROLLBACK, _undo, _undo_nothing),
]
