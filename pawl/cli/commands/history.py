"""Searching the conversations, and reading artifacts by version."""

import base64
import sys
from typing import Annotated

import typer

from pawl.base.wording import table
from pawl.cli.commands import Json, open_store
from pawl.cli.output import result

app = typer.Typer()


@app.command(epilog="Example: pawl search dentist March")
def search(
    words: list[str], limit: Annotated[int, typer.Option(min=1, max=1000)] = 20, as_json: Json = False
) -> None:
    """Find the messages, replies and tool calls that have all the words, the best first."""
    from pawl.store.conversations.history_index import said, snippet

    query = " ".join(words)
    hits = open_store(check_settings=False).history.search(query, "owner", limit)
    facts = [
        {
            "id": event.id,
            "conversation": event.stream.removeprefix("conversation/"),
            "at": event.at.isoformat(),
            "kind": event.payload.kind,
            "person": person,
            "text": snippet(said(event.payload) or "", query),
        }
        for event, person in hits
    ]
    lines = [
        f"{hit.event.at.astimezone():%F %R}  {each['conversation']}  {each['kind']}  {each['id']}\n  {each['text']}"
        for hit, each in zip(hits, facts, strict=True)
    ]
    result(as_json, facts, "\n".join(lines) or "Nothing has all of those words. Try fewer.")


@app.command(epilog="Example: pawl artifact uploads/budget.csv --version 1 > budget.csv")
def artifact(
    name: Annotated[str | None, typer.Argument(help="Leave it out to list them.")] = None,
    version: Annotated[int | None, typer.Option(help="From 1. By default the newest.")] = None,
    as_json: Json = False,
) -> None:
    """Print a version of an attached file, a long tool result or a file of the harness."""
    from pawl.store.conversations.library import Library

    store = open_store(check_settings=False)
    library = Library(store, store.versions.lineage(store.incumbent())[::-1])
    if name is None:
        names = library.names().items()
        facts = [{"name": each, "versions": count} for each, count in names]
        result(as_json, facts, table([("NAME", "VERSIONS"), *names]))
        return
    content, version, newest = library.read(name, version)
    if not (as_json or sys.stdout.isatty()):
        sys.stdout.buffer.write(content)
        return
    about = {"name": name, "version": version, "versions": newest}
    try:
        result(as_json, {**about, "text": content.decode()}, content.decode())
    except UnicodeDecodeError:
        advice = f"It is {len(content):,} bytes that are not text. Send the output to a file."
        result(as_json, {**about, "base64": base64.b64encode(content).decode()}, advice)
