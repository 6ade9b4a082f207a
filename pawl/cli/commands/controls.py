"""`pawl pause`, `resume` and `autonomy`. What they set is in the store, so it holds whether or not Pawl runs."""

from typing import TYPE_CHECKING, Annotated, Literal

import typer

from pawl.base.wording import table
from pawl.cli.commands import Json, initiative, open_store
from pawl.cli.output import result

if TYPE_CHECKING:
    from pawl.store.decisions import Waker

app = typer.Typer()


@app.command(epilog="Example: pawl pause")
def pause(as_json: Json = False) -> None:
    """Stop all self-change until `pawl resume`. Conversations and rollbacks go on."""
    from pawl.store.record.events import PauseSet

    open_store(check_settings=False).controls.order(PauseSet(paused=True))
    text = "Paused. Nothing is adopted, no candidate answers a turn, and changes wait for `pawl resume`."
    result(as_json, {"paused": True}, text)


@app.command(epilog="Example: pawl resume")
def resume(as_json: Json = False) -> None:
    """Let changes go on from where `pawl pause` held them."""
    from pawl.service.operations import signal_if_running
    from pawl.store.record.events import PauseSet

    store = open_store(check_settings=False)
    store.controls.order(PauseSet(paused=False))

    async def wake(control: "Waker") -> None:
        for change in store.changes.all("running"):
            await control.wake_change(change.id)

    signal_if_running(store, wake)
    initiative.wake(store)
    result(as_json, {"paused": False}, "Resumed.")


@app.command(epilog="Example: pawl autonomy medium gate")
def autonomy(
    tier: Annotated[Literal["low", "medium", "high"] | None, typer.Argument()] = None,
    needs: Annotated[
        Literal["gate", "canary", "approval"] | None,
        typer.Argument(help="The last check that the tier's changes must pass."),
    ] = None,
    as_json: Json = False,
) -> None:
    """Show each tier's record, or set what a tier's changes need to be adopted."""
    from pawl.store.changes import autonomy
    from pawl.views.text.status import autonomy_rows

    store = open_store(check_settings=False)
    if tier and needs:
        autonomy.grant(store, tier, needs, store.home.read_owner_token())
    shown = {each: record for each, record in autonomy.records(store).items() if tier in (None, each)}
    facts = {each: record.model_dump() for each, record in shown.items()}
    result(as_json, facts, table(autonomy_rows(shown)))
