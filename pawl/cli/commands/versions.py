"""Versions of the harness. These commands need no model, no Temporal and no working harness."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from pawl.base.wording import table
from pawl.cli.commands import Json, open_store, run_async
from pawl.cli.output import result

app = typer.Typer()
harness_app = typer.Typer(help="The files that the agent may rewrite.", no_args_is_help=True)
app.add_typer(harness_app, name="harness")


@harness_app.command(epilog="Example: pawl harness export ./my-edit")
def export(
    directory: Annotated[Path, typer.Argument(metavar="DIR", help="A new or empty directory.")],
    version: Annotated[str | None, typer.Option(help="By default, the live one.")] = None,
    as_json: Json = False,
) -> None:
    """Write a version's files to a directory, to read, or to edit for `pawl improve --from`."""
    from pawl.store.versions import exports

    store = open_store(check_settings=False)
    chosen = store.versions.resolve(version) if version else store.incumbent()
    exports.export(store, directory, chosen)
    result(
        as_json,
        {"version": chosen, "directory": str(directory.resolve())},
        f"Wrote version {chosen[:12]} to {directory}.",
    )


@app.command(epilog="Example: pawl versions")
def versions(as_json: Json = False) -> None:
    """List the versions that have been adopted, oldest first. Any of them can be rolled back to."""
    from pawl.store.record.chain import ROOT
    from pawl.store.record.events import RolledBack, VersionAdopted

    store = open_store(check_settings=False)
    live = store.incumbent()
    about: dict[str, tuple[str | None, str]] = {
        store.versions.lineage(live)[-1]: (None, "the seed harness"),
        **dict.fromkeys(store.inherited_versions()[-2::-1], (None, "inherited")),
    }
    changes = {each.candidate: each for each in store.changes.all("adopted", "rolled_back")}
    for event in reversed(store.record.latest(ROOT, ["version_adopted", "rolled_back"], 2**31)):
        if not isinstance(move := event.payload, VersionAdopted | RolledBack) or move.version in about:
            continue
        if change := changes.get(move.version):
            about[move.version] = change.id, ", ".join(change.paths)
        else:
            undone = store.versions.reverts(move.version).get(move.version, [])
            named = (changes[each].id if each in changes else each[:12] for each in undone)
            about[move.version] = None, f"undoes {', '.join(named)}"
    adopted = [(version, change_id, what) for version, (change_id, what) in about.items()]
    result(
        as_json,
        [{"version": version, "change": change, "live": version == live} for version, change, _ in adopted],
        table(
            ("*" if version == live else "", version[:12], change or "", what)
            for version, change, what in adopted
        ),
    )


@app.command(epilog="Example: pawl rollback --only change-0123456789ab")
def rollback(
    version: Annotated[str | None, typer.Argument(help="By default, the newest change is undone.")] = None,
    only: Annotated[
        str | None, typer.Option(metavar="CHANGE", help="Undo this change, and keep the later ones.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Undo a change, or restore a formerly adopted version. The record keeps everything, so this can be undone too."""
    from pawl.base.errors import BadInput
    from pawl.store.changes.rollback import roll_back

    if version is not None and only is not None:
        raise BadInput("Give a version to go back to, or one change to undo with --only, but not both.")
    store = open_store(check_settings=False)
    if only is None:
        done = roll_back(store, version)
    else:
        from pawl.service.undoing import undo

        done = run_async(undo(store, only))
    result(as_json, asdict(done), done.summary)
