"""Starting changes, reading them, and deciding on them."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from pawl.base.wording import shorten, table
from pawl.cli.commands import (
    Json,
    NoWait,
    Suites,
    Tags,
    actions,
    initiative,
    open_catalogue,
    open_store,
    run_async,
)
from pawl.cli.output import result, tell

if TYPE_CHECKING:
    from pawl.store.changes.change import Change
    from pawl.store.store import Store


app = typer.Typer()

ChangeId = Annotated[str, typer.Argument(metavar="ID", help="As `pawl changes` lists it.")]
DecisionId = Annotated[
    str, typer.Argument(metavar="ID", help="As `pawl changes` or `pawl actions` lists it.")
]


@app.command(epilog="Example: pawl improve --suite dates; pawl improve --rounds 5 --budget 2")
def improve(
    goal: Annotated[str, typer.Argument(help="What to get better at. By default, the cases that fail.")] = "",
    suite: Suites = None,
    tag: Tags = None,
    claim: Annotated[
        Literal["better", "cheaper", "requested"],
        typer.Option(
            help="What to prove: a gain; a saving at most 5 points worse; or just at most 10 points worse."
        ),
    ] = "better",
    source: Annotated[
        Path | None, typer.Option("--from", help="Submit this edited export as the proposal.")
    ] = None,
    own_source: Annotated[
        bool, typer.Option("--own-source", help="Change Pawl's own source. It only ever ends as a branch.")
    ] = False,
    rounds: Annotated[
        int | None,
        typer.Option(min=1, max=1000, help="Let it choose what to fix, for up to this many changes."),
    ] = None,
    budget: Annotated[
        float | None,
        typer.Option(
            metavar="USD", callback=initiative.amount, help="As --rounds, until this much is spent."
        ),
    ] = None,
    weakness: Annotated[
        str | None, typer.Option(metavar="ID", help="Work on this one, as `pawl weaknesses` lists it.")
    ] = None,
    surface: Annotated[
        Literal["tool", "note", "skill", "routing", "loop", "compaction", "weights"] | None,
        typer.Option(help="The part of the harness to change."),
    ] = None,
    no_wait: NoWait = False,
    as_json: Json = False,
) -> None:
    """Propose a change, build it, test it, and adopt it if it proves better.

    With --rounds, --budget or --weakness it runs the loop of `pawl initiative` now, stops at whichever limit comes
    first, and prints the digest. Ctrl-C then stops the loop and cancels the change in hand.
    """
    if surface and (source or own_source):
        raise typer.BadParameter(
            "--surface guides the agent's own proposal. Leave out --from and --own-source."
        )
    if (rounds, budget, weakness) != (None, None, None):
        if goal or tag or source or own_source or claim != "better" or (weakness is not None and suite):
            raise typer.BadParameter(
                "With --rounds, --budget or --weakness, the weakness gives the goal and the claim. "
                "Only --surface, and --suite in place of --weakness, can go with them."
            )
        rounds = rounds or (1 if budget is None else None)
        initiative.improve_in_rounds(
            rounds, budget, weakness, surface, suite or [], wait=not no_wait, as_json=as_json
        )
        return

    from pawl.cli.following import follow_change
    from pawl.service.operations import Pawl, suites_to_claim

    if own_source:
        if suite or tag or claim != "better":
            raise typer.BadParameter("--own-source runs no cases. Leave out --suite, --tag and --claim.")
        store = open_store()
        report_outcome(store, run_async(improve_own_source(store, goal, source, wait=not no_wait)), as_json)
        return

    catalogue = open_catalogue()
    store, tags = catalogue.store, tag or []

    async def run() -> "Change":
        named = await suites_to_claim(catalogue, suite or [], tags, need_cases=not (goal or source))
        agent = await Pawl.connect(store)
        change = await agent.improve(goal, named, tags, claim, source, surface)
        return change if no_wait else await follow_change(agent, change)

    report_outcome(store, run_async(run()), as_json)


@app.command(epilog="Example: pawl changes")
def changes(as_json: Json = False) -> None:
    """List every change, oldest first."""
    found = open_store(check_settings=False).changes.all()
    fields = {
        "id",
        "state",
        "step",
        "tier",
        "claim",
        "paused",
        "reason",
        "goal",
        "origin",
        "paths",
        "verdict",
        "candidate",
        "requested_at",
    }
    rows = [
        (each.id, each.state, each.tier or "-", shorten(", ".join(each.paths), 32), shorten(each.reason, 70))
        for each in found
    ]
    text = (
        table([("ID", "STATE", "TIER", "FILES", "REASON"), *rows])
        if rows
        else "No changes yet. Try `pawl improve`."
    )
    result(as_json, [change.model_dump(mode="json", include=fields) for change in found], text)


@app.command(epilog="Example: pawl show change-3f9a1c2b7d4e")
def show(
    change_id: ChangeId,
    html: Annotated[bool, typer.Option("--html", help="Save its page as one file, ID.html.")] = False,
    output: Annotated[Path | None, typer.Option(help="Save the page under this name instead.")] = None,
    as_json: Json = False,
) -> None:
    """A change's certificate: its claim, diff, evidence, cost and verdict."""
    from pawl.cli.following import report_change

    store = open_store(check_settings=False)
    change = store.changes.get(change_id)
    if not (html or output):
        report_change(store, change, as_json)
        return
    from pawl.web.saving import save_page

    file = save_page(store, change, output or Path(f"{change.id}.html"))
    caution = "It holds sealed figures, and may quote your conversations: keep it from the agent."
    result(as_json, {"id": change.id, "file": str(file)}, f"Saved {file}. {caution}")


@app.command(epilog="Example: pawl approve change-3f9a1c2b7d4e")
def approve(
    change_id: DecisionId,
    candidate: Annotated[
        str | None, typer.Option(help="Only if this is still the candidate's hash, as `pawl show` gave it.")
    ] = None,
    as_json: Json = False,
    despite_harm: Annotated[
        bool, typer.Option("--despite-harm", help="Adopt it although its no-harm checks have shown you harm.")
    ] = False,
) -> None:
    """Approve an action or a change that waits for you.

    An inconclusive change is checked for harm first. If none is found, it is adopted as unproven.
    """
    from pawl.cli.following import narrator
    from pawl.service.operations import Pawl
    from pawl.store import decisions
    from pawl.store.changes import adoption
    from pawl.store.processes import running

    if actions.decide(change_id, True, candidate, as_json):
        return
    store = open_store(check_settings=False)
    change, signal = decisions.approve(store, change_id, candidate, despite_harm=despite_harm)

    async def see_it_through() -> "Change":
        agent = await Pawl.connect(store)
        await signal(agent.control)
        if change.harm_run:
            tell("It was not proved, so it is checked for harm first.")
            await agent.control.wait_for_harm_check(change_id)
        return await agent.wait_for_change(change_id, narrator())

    if (goes_on := change.state == "running" or change.harm_run) and running(store.home):
        change = run_async(see_it_through())
    elif goes_on:
        tell("The approval is recorded. The change goes on at the next `pawl up`, if that is within a day.")
    report_outcome(store, change, as_json, adoption.why_harmful(change) if change.harm_found else None)


@app.command(epilog="Example: pawl reject change-3f9a1c2b7d4e")
def reject(change_id: DecisionId, as_json: Json = False) -> None:
    """Turn down an action, or a change that is in its canary, waits for you, or is inconclusive."""
    if not actions.decide(change_id, False, None, as_json):
        _close(change_id, "rejected", as_json)


@app.command(epilog="Example: pawl cancel change-3f9a1c2b7d4e")
def cancel(change_id: ChangeId, as_json: Json = False) -> None:
    """Stop a change at any step before its adoption."""
    _close(change_id, "cancelled", as_json)


def _close(change_id: str, state: Literal["rejected", "cancelled"], as_json: bool) -> None:
    from pawl.service.operations import signal_if_running
    from pawl.store import decisions

    store = open_store(check_settings=False)
    change, signal = decisions.close(store, change_id, state)
    signal_if_running(store, signal)
    report_outcome(store, change, as_json)


def report_outcome(store: "Store", change: "Change", as_json: bool, refusal: str | None = None) -> None:
    from pawl.cli.following import report_change

    error = change.reason if change.state == "failed" else refusal
    report_change(store, change, as_json, error)
    if error:
        tell(f"Error: {error}")
        raise typer.Exit(1)


async def improve_own_source(store: "Store", goal: str, source: Path | None, *, wait: bool) -> "Change":
    from pawl.cli.following import follow_change
    from pawl.service.operations import Pawl
    from pawl.settings.loading import load_settings
    from pawl.store.changes.own_source import proposals

    policy = load_settings(store.home).policy
    proposals.terms(policy)  # A closed source is the first thing to tell, whether Pawl runs or not.
    agent = await Pawl.connect(store)
    change = proposals.request(store, policy, goal, source)
    await agent.control.enqueue_change(change.id)
    return await follow_change(agent, change) if wait else change
