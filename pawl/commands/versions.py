"""Versions of the harness. These commands need no model, no Temporal and no working harness."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from pawl.commands import Json, open_store
from pawl.console import result, table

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
    from substrate import exports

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
    store = open_store(check_settings=False)
    live = store.incumbent()
    adopted: list[tuple[str, str | None, str]] = [
        (store.versions.lineage(live)[-1], None, "the seed harness")
    ]
    adopted += [(version, None, "inherited") for version in store.inherited_versions()[-2::-1]]
    adopted += [
        (str(change.candidate), change.id, ", ".join(change.paths))
        for change in store.changes.all("adopted", "rolled_back")
        if change.candidate and store.versions.was_adopted(change.candidate)
    ]
    result(
        as_json,
        [{"version": version, "change": change, "live": version == live} for version, change, _ in adopted],
        table(
            ("*" if version == live else "", version[:12], change or "", what)
            for version, change, what in adopted
        ),
    )


@app.command(epilog="Example: pawl rollback")
def rollback(
    version: Annotated[str | None, typer.Argument(help="By default, the one before the live one.")] = None,
    as_json: Json = False,
) -> None:
    """Restore a formerly adopted version. The record keeps everything, so this can be undone too."""
    from substrate.rollback import roll_back

    done = roll_back(open_store(check_settings=False), version)
    undone = f" That undoes {', '.join(done.undone)}." if done.undone else ""
    back = f"To go back: `pawl rollback {done.replaced[:12]}`."
    text = f"Version {done.version[:12]} is live from the next turn.{undone} {back}"
    result(as_json, asdict(done), text)
