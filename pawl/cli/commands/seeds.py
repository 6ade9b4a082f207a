"""`pawl harness upgrade`: merges a newer Pawl's seed harness into the agent's, and proposes that as a change."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from pawl.base.wording import table
from pawl.cli.commands import Json, NoWait, Suites, open_catalogue, open_store, run_async
from pawl.cli.commands.changes import report_outcome
from pawl.cli.output import result, show, show_diff, tell

if TYPE_CHECKING:
    from pawl.store.changes.change import Change
    from pawl.store.versions.seeds import Upgrade

app = typer.Typer()

NOTHING_NEW = {
    "current": "The agent has all of this Pawl's seed harness. There is nothing to propose.",
    "older": "This Pawl's seed harness is one that the agent has left behind. There is nothing to propose.",
}


@app.command(epilog="Example: pawl harness upgrade --dry-run; pawl harness upgrade --keep prompts/system.md")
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
    from pawl.store.versions import seeds

    if sum(map(bool, (dry_run, export, resolved, skip))) > 1 or ((keep or take) and (resolved or skip)):
        raise typer.BadParameter(
            "Give one of --dry-run, --export, --from and --skip at most, and --keep or --take with neither of the "
            "last two."
        )
    store = open_store(check_settings=False)
    if (standing := seeds.standing(store)).state in NOTHING_NEW:
        result(as_json, standing.model_dump(), NOTHING_NEW[standing.state])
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
        _report(merged, as_json, "The merge changes no file, so there is nothing to test.")
    else:
        merged.check(resolved)
        change = run_async(_propose(merged, resolved, suite or [], claim, wait=not no_wait))
        report_outcome(store, change, as_json)


async def _propose(
    merged: "Upgrade",
    resolved: Path | None,
    suites: list[str],
    claim: Literal["better", "cheaper", "requested"],
    *,
    wait: bool,
) -> "Change":
    from pawl.cli.following import follow_change
    from pawl.service.operations import Pawl, suites_to_claim

    store = merged.store
    store.check_owner(store.home.read_owner_token())
    named = await suites_to_claim(open_catalogue(), suites, [], need_cases=True)
    agent = await Pawl.connect(store)
    change = merged.propose(lambda goal: store.changes.request("owner", goal, named, claim=claim), resolved)
    await agent.control.enqueue_change(change.id)
    tell("Its trial costs model calls, up to `spend.change_usd`.")
    return await follow_change(agent, change) if wait else change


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
