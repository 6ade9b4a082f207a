"""`pawl say`, `chat`, `stop`, `feedback` and `log`: talking to the agent, rating it, and reading the record."""

import json
from pathlib import Path
from typing import Annotated, Literal

import typer

from pawl.base.wording import shorten
from pawl.cli.commands import Json, NoWait, open_store, run_async
from pawl.cli.output import result, tell

app = typer.Typer()

Conversation = Annotated[str, typer.Option("--conversation", "-c", help="The conversation's name.")]


@app.command(epilog='Example: git diff | pawl say "Review this." --file notes.md')
def say(
    words: Annotated[
        list[str] | None,
        typer.Argument(metavar="[TEXT]", help="What is piped in is added to it. `-` waits for that."),
    ] = None,
    conversation: Conversation = "main",
    files: Annotated[
        list[Path] | None, typer.Option("--file", "-f", help="Put it in the workspace. May be repeated.")
    ] = None,
    message_id: Annotated[
        str | None, typer.Option("--id", help="Sending the same id again returns the first turn.")
    ] = None,
    no_wait: NoWait = False,
    as_json: Json = False,
) -> None:
    """Send one message and print the reply."""
    from pawl.cli.news import tell_news, tell_reading
    from pawl.cli.stdin import compose
    from pawl.service.attachments import read_files
    from pawl.service.operations import Pawl, explain
    from pawl.store.conversations.actions import Actions
    from pawl.store.conversations.turns import conversation_stream

    store, stream = open_store(), conversation_stream(conversation)
    attached, (text, typed_chars) = read_files(files or []), compose(words or [], has_files=bool(files))

    async def send() -> str:
        agent = await Pawl.connect(store)
        turn = await agent.send(conversation, text, message_id, attached, typed_chars)
        if not no_wait:
            await agent.wait_for_turn(conversation, turn)
        return turn

    ending = store.turns.ending(stream, turn := run_async(send()))
    held = [each for each in Actions(store).pending() if each.conversation == conversation]
    facts = {
        "turn": turn,
        "reply": None,
        "version": store.turns.version(stream, turn),
        "actions": [each.id for each in held],
    }
    for action in held:
        tell(f"Waiting for `pawl approve {action.id}` or `pawl reject {action.id}`: {action.summary}")
    if ending is None:
        result(as_json, facts, f"Stored as turn {turn}.")
    elif ending.kind == "replied":
        result(as_json, {**facts, "reply": ending.text}, ending.text)
    else:
        if as_json:
            print(json.dumps({**facts, "error": explain(ending)}))
        tell(f"Error: {explain(ending)} Your message is kept in the conversation.")
    if not (as_json or no_wait):
        run_async(tell_reading(store, turn, rated=False))
    tell_news(store)
    if ending and ending.kind != "replied":
        raise typer.Exit(1)


@app.command(epilog="Example: pawl chat -c travel")
def chat(conversation: Conversation = "main", as_json: Json = False) -> None:
    """Talk with the agent. Ctrl-C stops a reply, Ctrl-D leaves, and /help lists the commands."""
    from pawl.cli.chat import run

    run_async(run(open_store(), conversation, as_json))


@app.command(epilog="Example: pawl stop -c travel")
def stop(conversation: Conversation = "main", as_json: Json = False) -> None:
    """End the turn that is being answered, and whatever it is running."""
    from pawl.service.operations import stop_turn

    turn = stop_turn(open_store(check_settings=False), conversation)
    result(as_json, {"turn": turn}, f"Stopped turn {turn}." if turn else "No turn is being answered.")


@app.command(epilog='Example: pawl feedback TURN down --correction "It is 731."')
def feedback(
    turn: str,
    rating: Literal["up", "down"],
    correction: Annotated[str | None, typer.Option(help="What the answer should have been.")] = None,
    as_json: Json = False,
) -> None:
    """Rate a turn. A version whose turns are rated worse than its predecessor's is rolled back."""
    from evals.canary.review import review_rating
    from pawl.cli.news import tell_news, tell_reading
    from pawl.store.changes.complaints import Complaints

    store = open_store(check_settings=False)
    event = store.turns.rate(turn, rating, correction)
    review_rating(store, turn)
    then = Complaints(store).what_next(turn) if rating == "down" else None
    facts = {"id": event.id, "turn": turn, "rating": rating, "next": then}
    result(as_json, facts, f"Recorded. {then}" if then else "Recorded.")
    if correction and not as_json:
        run_async(tell_reading(store, turn, rated=True))
    tell_news(store)


@app.command(epilog="Example: pawl log -c main --json")
def log(
    conversation: Annotated[
        str | None, typer.Option("--conversation", "-c", help="Only this conversation.")
    ] = None,
    everything: Annotated[bool, typer.Option("--all", help="Practice and sealed episodes too.")] = False,
    as_json: Json = False,
) -> None:
    """Print the record, one event a line."""
    from pawl.base.errors import BadInput
    from pawl.store.conversations.turns import conversation_stream

    store = open_store(check_settings=False)
    record, hidden = store.record, store.vault.hidden()
    if conversation is None:
        events = record.scan(["live", "shadow", "practice", "sealed"] if everything else ["live"])
    elif found := record.read(conversation_stream(conversation)):
        events = iter(found)
    else:
        raise BadInput(f"There is no conversation {conversation!r}. Leave out -c to see them all.")
    for event in events:
        # A key in the environment may have been pasted before it was put there.
        payload = hidden.scrub_data(event.payload).model_dump(mode="json")
        if as_json:
            print(json.dumps({**event.model_dump(mode="json", exclude={"payload"}), **payload}))
        elif payload.pop("kind") != "stream_anchored":
            payload.pop("turn", None)
            details = shorten(" ".join(f"{name}={value}" for name, value in payload.items()), 120)
            result(
                False, None, f"{event.at.astimezone():%F %T}  {event.stream}  {event.payload.kind}  {details}"
            )
