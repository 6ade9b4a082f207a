"""Listing and forking conversations."""

import shlex
from typing import Annotated

import typer

from pawl.base.wording import table
from pawl.cli.commands import Json, open_store
from pawl.cli.output import result

app = typer.Typer()


@app.command(epilog="Example: pawl conversations")
def conversations(as_json: Json = False) -> None:
    """List the conversations, the last active first."""
    from pawl.store.conversations.forks import Conversations

    found = Conversations(open_store(check_settings=False)).all()
    rows = [
        (each.name, each.events, f"{each.last_at.astimezone():%F %R}", each.parent or "") for each in found
    ]
    text = (
        table([("NAME", "EVENTS", "LAST", "FORK OF"), *rows]) if rows else "There are none. Try `pawl chat`."
    )
    result(as_json, [each.model_dump(mode="json") for each in found], text)


@app.command(epilog="Example: pawl fork -c travel --name by-train")
def fork(
    event: Annotated[
        str | None,
        typer.Argument(help="The last event to share, from `pawl log --json`. By default the newest."),
    ] = None,
    conversation: Annotated[
        str, typer.Option("--conversation", "-c", help="The one to fork, if no event is given.")
    ] = "main",
    name: Annotated[str | None, typer.Option(help="The new conversation's name.")] = None,
    as_json: Json = False,
) -> None:
    """Start a conversation that shares another's history up to an event. Files and memory are not forked."""
    from pawl.store.conversations.forks import Conversations

    made = Conversations(open_store(check_settings=False)).fork(conversation, event, name)
    text = f"Forked {made.parent} at {made.forked_at}. Go on with `pawl chat -c {shlex.quote(made.name)}`."
    result(as_json, made.model_dump(mode="json"), text)
