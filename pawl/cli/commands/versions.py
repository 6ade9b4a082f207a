"""Exporting, listing and rolling back versions, which need no running Pawl, and merging a newer seed."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from pawl.base.errors import BadInput
from pawl.base.wording import table
from pawl.cli.commands import Json, NoWait, Suites, open_agent, open_store, run_async
from pawl.cli.output import result, show, show_diff

if TYPE_CHECKING:
    from pawl.store.versions.seeds import Upgrade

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
    from pawl.views.versions import adopted

    result(as_json, *adopted(open_store(check_settings=False)))


@app.command(epilog="Example: pawl rollback --only change-0123456789ab")
def rollback(
    version: Annotated[str | None, typer.Argument(help="By default, the newest change is undone.")] = None,
    only: Annotated[
        str | None, typer.Option(metavar="CHANGE", help="Undo this change, and keep the later ones.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Undo a change, or restore a formerly adopted version. The record keeps everything, so this can be undone too."""
    if version is not None and only is not None:
        raise BadInput("Give a version to go back to, or one change to undo with --only, but not both.")
    changes = open_agent().changes
    done = changes.roll_back(version) if only is None else run_async(changes.undo(only))
    result(as_json, asdict(done), done.summary)


@harness_app.command(
    epilog="Example: pawl harness upgrade --dry-run; pawl harness upgrade --keep prompts/system.md"
)
def upgrade(
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Only show the merge. It costs nothing.")
    ] = False,
    keep: Annotated[
        list[str] | None,
        typer.Option(metavar="PATH", help="Leave this file as the agent has it. May be repeated."),
    ] = None,
    take: Annotated[
        list[str] | None,
        typer.Option(
            metavar="PATH", help="Use the new seed's file, without the agent's edits. May be repeated."
        ),
    ] = None,
    export: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Write the merge here, with its conflicts marked.")
    ] = None,
    resolved: Annotated[
        Path | None, typer.Option("--from", metavar="DIR", help="Propose that export, as you have edited it.")
    ] = None,
    skip: Annotated[bool, typer.Option("--skip", help="Hear no more of this seed.")] = False,
    suite: Suites = None,
    claim: Annotated[
        Literal["better", "cheaper", "requested"],
        typer.Option(help="What to prove. By default, that it is at most 10 points worse."),
    ] = "requested",
    no_wait: NoWait = False,
    as_json: Json = False,
) -> None:
    """Merge this Pawl's seed harness into what the agent has evolved, and have the result tested as a change."""
    from pawl.cli.following import follow_change
    from pawl.store.versions import seeds

    if sum(map(bool, (dry_run, export, resolved, skip))) > 1 or ((keep or take) and (resolved or skip)):
        raise typer.BadParameter(
            "Give one of --dry-run, --export, --from and --skip at most, and --keep or --take with neither of the "
            "last two."
        )
    store = (agent := open_agent()).store
    if (standing := seeds.standing(store)).state in seeds.NOTHING_NEW:
        result(as_json, standing.model_dump(), seeds.NOTHING_NEW[standing.state])
        return
    merged = seeds.Upgrade.of(store, keep or (), take or ())
    if dry_run:
        _report(merged, as_json, "Nothing was proposed.", with_diff=True)
    elif export:
        merged.export(export)
        _report(
            merged, as_json, f"Wrote it to {export}. Edit it, then run `{seeds.COMMAND} --from {export}`."
        )
    elif skip:
        merged.skip()
        _report(merged, as_json, f"Skipped. `{seeds.COMMAND}` still proposes it, whenever you like.")
    elif merged.changes_nothing and not resolved:
        merged.settle()
        _report(merged, as_json, seeds.NO_EDIT)
    else:
        change = run_async(agent.changes.upgrade_seed(merged, resolved, suite or [], claim))
        follow_change(agent, change, as_json, wait=not no_wait)


def _report(merged: "Upgrade", as_json: bool, ending: str, *, with_diff: bool = False) -> None:
    from pawl.base.trees import changed_paths, diff
    from pawl.store.versions import seeds

    merge = merged.merge
    paths = sorted({*changed_paths(merged.live, merge.files), *merge.conflicts})
    facts: dict[str, Any] = {
        **seeds.standing(merged.store).model_dump(),
        "paths": paths,
        "merged": merge.merged,
        "conflicts": merge.conflicts,
        "diff": diff(merged.live, merge.files),
    }
    how = dict.fromkeys(paths, "as the new seed has it") | dict.fromkeys(
        merge.merged, "merged with the agent's edits"
    )
    how |= {path: f"CONFLICT: {why}" for path, why in merge.conflicts.items()}
    result(as_json, facts, f"{table(how.items())}\n{ending}".lstrip())
    if with_diff and not as_json:
        show()
        show_diff(facts["diff"])
