"""Talking to the agent, and reading the record."""

import asyncio
import contextlib
import json
import sys
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from pawl.commands import Json, NoWait, open_store
from pawl.console import result, shorten, tell

if TYPE_CHECKING:
    from substrate.store import Store

app = typer.Typer()

Conversation = Annotated[str, typer.Option("--conversation", "-c", help="The conversation's name.")]


@app.command(epilog='Example: pawl say "How many days until 2030?"')
def say(
    text: str,
    conversation: Conversation = "main",
    message_id: Annotated[
        str | None, typer.Option("--id", help="Sending the same id again returns the first turn.")
    ] = None,
    no_wait: NoWait = False,
    as_json: Json = False,
) -> None:
    """Send one message and print the reply."""
    if not asyncio.run(_say(open_store(), conversation, text, message_id, not no_wait, as_json)):
        raise typer.Exit(1)


@app.command(epilog="Example: pawl chat -c travel")
def chat(conversation: Conversation = "main", as_json: Json = False) -> None:
    """Talk with the agent, one line a message. Ctrl-C stops a reply, and Ctrl-D leaves."""
    from substrate.errors import BadInput

    store, on_terminal = open_store(), sys.stdin.isatty() and not as_json
    if on_terminal:
        with contextlib.suppress(ImportError):
            import readline  # noqa: F401  (importing it gives `input` line editing)
    with contextlib.suppress(EOFError):
        while True:
            if text := input("> " if on_terminal else "").strip():
                try:
                    asyncio.run(_say(store, conversation, text, None, True, as_json))
                except BadInput as error:
                    tell(f"Error: {error}")
                except KeyboardInterrupt:
                    tell("Stopped." if _stop(store, conversation) else "")


async def _say(
    store: "Store", conversation: str, text: str, message_id: str | None, wait: bool, as_json: bool
) -> bool:
    """Returns False if the turn failed."""
    from pawl.operations import Agent
    from pawl.status import tell_news
    from substrate.turns import conversation_stream

    agent, stream = await Agent.connect(store), conversation_stream(conversation)
    turn = await agent.send(conversation, text, message_id)
    ending = await agent.wait_for_turn(conversation, turn) if wait else store.turns.ending(stream, turn)
    tell_news(store)
    facts: dict[str, Any] = {"turn": turn, "reply": None, "version": store.turns.version(stream, turn)}
    if ending is None:
        result(as_json, facts, f"Stored as turn {turn}.")
    elif ending.kind == "replied":
        result(as_json, {**facts, "reply": ending.text}, ending.text)
    else:
        remedy = " `pawl rollback` restores the version before." if ending.cause == "harness" else ""
        error = f"{ending.reason}{remedy}"
        if as_json:
            print(json.dumps({**facts, "error": error}))
        tell(f"Error: {error} Your message is kept in the conversation.")
        return False
    return True


@app.command(epilog="Example: pawl stop -c travel")
def stop(conversation: Conversation = "main", as_json: Json = False) -> None:
    """End the turn that is being answered, and whatever it is running."""
    turn = _stop(open_store(check_settings=False), conversation)
    result(as_json, {"turn": turn}, f"Stopped turn {turn}." if turn else "No turn is being answered.")


def _stop(store: "Store", conversation: str) -> str | None:
    from evals.canary.review import review

    turn = store.turns.stop(conversation)
    review(store)
    return turn


@app.command(epilog='Example: pawl feedback TURN down --correction "It is 731."')
def feedback(
    turn: str,
    rating: Literal["up", "down"],
    correction: Annotated[str | None, typer.Option(help="What the answer should have been.")] = None,
    as_json: Json = False,
) -> None:
    """Rate a turn. A version whose turns are rated worse than its predecessor's is rolled back."""
    from evals.canary.review import review_rating
    from pawl.status import tell_news

    store = open_store(check_settings=False)
    event = store.turns.rate(turn, rating, correction)
    review_rating(store, turn)
    tell_news(store)
    result(as_json, {"id": event.id, "turn": turn, "rating": rating}, "Recorded.")


@app.command(epilog="Example: pawl log -c main --json")
def log(
    conversation: Annotated[
        str | None, typer.Option("--conversation", "-c", help="Only this conversation.")
    ] = None,
    everything: Annotated[bool, typer.Option("--all", help="Practice and sealed episodes too.")] = False,
    as_json: Json = False,
) -> None:
    """Print the record, one event a line."""
    from substrate.errors import BadInput
    from substrate.turns import conversation_stream

    record = open_store(check_settings=False).record
    if conversation is None:
        events = record.scan(["live", "shadow", "practice", "sealed"] if everything else ["live"])
    elif found := record.read(conversation_stream(conversation)):
        events = iter(found)
    else:
        raise BadInput(f"There is no conversation {conversation!r}. Leave out -c to see them all.")
    for event in events:
        payload = event.payload.model_dump(mode="json")
        if as_json:
            print(json.dumps({**event.model_dump(mode="json", exclude={"payload"}), **payload}))
        elif payload.pop("kind") != "stream_anchored":
            payload.pop("turn", None)
            details = shorten(" ".join(f"{name}={value}" for name, value in payload.items()), 120)
            result(
                False, None, f"{event.at.astimezone():%F %T}  {event.stream}  {event.payload.kind}  {details}"
            )


@app.command(epilog="Example: pawl verify")
def verify(as_json: Json = False) -> None:
    """Check every hash in the record. Exits 1 on a broken chain."""
    from substrate.verify import verify

    found = verify(open_store(check_settings=False).db)
    broken = [
        *found.problems,
        "The record was altered or damaged. Put back a copy of pawl.db from before that.",
    ]
    text = "\n".join(broken) if found.problems else f"All {found.events:,} events verify."
    result(as_json, {"ok": not found.problems, "events": found.events, "problems": found.problems}, text)
    raise typer.Exit(1 if found.problems else 0)
