"""Workers beside the one that `pawl up` starts, or in its place."""

import enum
from typing import Annotated

import typer

from pawl.commands import Json, open_store
from pawl.console import result

app = typer.Typer()


class QueueName(enum.StrEnum):
    TURNS = "turns"
    EVALUATION = "evaluation"
    TRAINING = "training"


@app.command(epilog="Example: pawl worker --queue evaluation")
def worker(
    queue: Annotated[
        list[QueueName] | None, typer.Option(help="What it works on. May be repeated. By default all three.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Run one more worker, in the foreground. It prints a line once it is ready, and drains on Ctrl-C."""
    import asyncio

    from substrate.errors import NotReady
    from substrate.roster import QUEUES, Member
    from workers.lifecycle import running
    from workers.settings import load_settings
    from workers.worker import serve

    store = open_store(check_settings=False)
    settings, services = load_settings(store.home), running(store.home)
    queues = [each for each in QUEUES if not queue or each in queue]
    if not (address := settings.temporal.address or (services and services.temporal_address)):
        raise NotReady("There is no Temporal to work for. Run `pawl up --detach`, or set `temporal.address`.")
    if settings.local_model and not settings.provider.replay and queues != ["training"]:
        raise NotReady(
            "The embedded model answers only the worker that `pawl up` starts. Use `--queue training`, "
            "or a model on a server that every worker reaches."
        )

    def on_ready(member: Member) -> None:
        facts = {**member.model_dump(include={"id", "host", "pid", "queues"}), "temporal_address": address}
        result(as_json, facts, f"Working on {', '.join(queues)}, for Temporal at {address}. Ctrl-C stops it.")

    asyncio.run(serve(store, settings, address, queues, on_ready))
