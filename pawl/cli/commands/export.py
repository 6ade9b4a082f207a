"""`pawl export`: makes a change a git branch or a pull request. It needs no model and no Temporal."""

from dataclasses import asdict
from typing import Annotated

import typer

from pawl.base.wording import table
from pawl.cli.commands import Json, open_store
from pawl.cli.commands.changes import ChangeId
from pawl.cli.output import result

app = typer.Typer()


@app.command(epilog="Example: pawl export change-3f9a1c2b7d4e")
def export(
    change_id: ChangeId,
    local: Annotated[bool, typer.Option("--local", help="Push nothing, even if a remote is set.")] = False,
    as_json: Json = False,
) -> None:
    """Make a change a git branch, described by its certificate. With a remote, open a pull request."""
    from pawl.admin.export import export_change
    from pawl.settings.loading import load_settings

    store = open_store(check_settings=False)
    done = export_change(store, load_settings(store.home), change_id, local=local)
    facts = [
        ("Branch", done.branch),
        ("Repository", done.repository),
        ("Commit", done.commit),
        ("Remote", done.remote),
        ("Pull request", done.pull_request),
        *(("Note", note) for note in done.notes),
    ]
    result(as_json, asdict(done), f"{done.description}\n{table(fact for fact in facts if fact[1])}")
