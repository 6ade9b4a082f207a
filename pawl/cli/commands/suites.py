"""`pawl suite` and `pawl eval`: managing suites, having cases written and reviewing them, and scoring the agent."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from pawl.base.errors import BadInput, NotReady
from pawl.base.wording import table
from pawl.cli.commands import Json, NoWait, Suites, Tags, open_agent, run_async
from pawl.cli.output import result, tell

if TYPE_CHECKING:
    from pawl.service import Pawl
    from pawl.store.changes.complaints import CaseRequest
    from pawl.views import Report
    from pawl.views.scores import Scores

app = typer.Typer()
suite_app = typer.Typer(help="The cases that changes are proved on.", no_args_is_help=True)
app.add_typer(suite_app, name="suite")


@suite_app.command(epilog="Example: pawl suite add dates.csv --name dates")
def add(
    file: Path,
    name: Annotated[str, typer.Option(help="The suite to add to.")],
    skip_unsupported: Annotated[
        bool, typer.Option("--skip-unsupported", help="Leave such cases out, and list them.")
    ] = False,
    input_column: Annotated[str | None, typer.Option(help="The column or field with the request.")] = None,
    target_column: Annotated[str | None, typer.Option(help="The column or field with the answer.")] = None,
    encoding: Annotated[
        str | None, typer.Option(help="The file's encoding, such as cp1251. By default it is guessed.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Add cases from JSON Lines, JSON, YAML, CSV or TSV, or a generator from a .py file."""
    from pawl.views import suites

    agent = open_agent()
    done = agent.suites.add(
        name,
        file,
        skip_unsupported=skip_unsupported,
        input_column=input_column,
        target_column=target_column,
        encoding=encoding,
    )
    for line in done.remarks:
        tell(line)
    facts = run_async(suites.counts(agent.catalogue, name))
    outcome = {"added": done.added, "merged": done.merged, "skipped": done.skipped, "notes": done.notes}
    result(as_json, facts | outcome, f"{done.summary} {suites.in_words(facts)}")


@suite_app.command("list", epilog="Example: pawl suite list")
def list_suites(as_json: Json = False) -> None:
    """List the suites."""
    from pawl.views import suites

    catalogue = open_agent().catalogue
    found = [run_async(suites.counts(catalogue, name)) for name in catalogue.names()]
    rows = [
        (
            each["name"],
            each["cases"],
            each["practice"],
            "fresh each trial" if each["generators"] else each["proof"],
            each["must_pass"],
            each["model_labelled"],
        )
        for each in found
    ]
    result(
        as_json, found, table([("SUITE", "CASES", "PRACTICE", "PROOF", "MUST PASS", "MODEL-LABELLED"), *rows])
    )


@suite_app.command(epilog="Example: pawl suite show starter")
def show(name: str, as_json: Json = False) -> None:
    """A suite's counts, tags and practice cases. Its sealed cases are not shown."""
    from pawl.views import suites

    catalogue = open_agent().catalogue
    result(as_json, *run_async(suites.report(catalogue, *catalogue.resolve([name]))))


@suite_app.command(epilog="Example: pawl suite remove dates --yes")
def remove(
    name: str,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask.")] = False,
    as_json: Json = False,
) -> None:
    """Remove a suite. The record keeps its cases and results, and each case keeps its side of the seal."""

    def confirm() -> None:
        if not sys.stdin.isatty():
            raise BadInput(f"Changes would no longer be checked against {name}. Add --yes to confirm.")
        typer.confirm(f"Stop checking changes against {name}?", abort=True, err=True)

    open_agent().suites.remove(name, None if yes else confirm)
    result(as_json, {"removed": name}, f"Removed {name}.")


@app.command("eval", epilog="Example: pawl eval --suite dates --junit results.xml; pawl eval --model cheap")
def evaluate(
    suite: Suites = None,
    tag: Tags = None,
    model: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="Use [models.NAME], and compare it with the main model."),
    ] = None,
    junit: Annotated[Path | None, typer.Option(help="Also write the results as JUnit XML.")] = None,
    show_sealed: Annotated[bool, typer.Option("--show-sealed", help="Show failed sealed cases too.")] = False,
    as_json: Json = False,
) -> None:
    """Score the live version on whole suites. The agent never learns the totals."""
    from pawl.cli.following import counter
    from pawl.settings.models import MAIN
    from pawl.store.access.mounts import Mounts
    from pawl.views.scores import Scores

    agent = open_agent()
    if junit and (junit.is_dir() or not junit.parent.is_dir()):
        raise BadInput(f"Cannot write {junit}. Name a file in a directory that exists.")
    if junit:
        Mounts(agent.store).check_unseen(junit.resolve(), "the file holds results on sealed cases")
    selection, episodes = run_async(agent.suites.score(suite or [], tag or [], counter, model))
    scores = Scores(agent.store, selection, {episode.case: episode for episode in episodes}, show_sealed)
    if model is None or model == MAIN:
        result(as_json, scores.facts(), scores.text())
    else:
        result(as_json, *_against_the_main_model(agent, scores, model))
    if junit:
        scores.write_junit(junit)


@suite_app.command(epilog='Example: pawl feedback TURN down --correction "It is 731."; pawl suite write TURN')
def write(
    turns: Annotated[
        list[str] | None,
        typer.Argument(metavar="[TURN]...", help="By default, the newest that you rated down or corrected."),
    ] = None,
    no_wait: NoWait = False,
    as_json: Json = False,
) -> None:
    """Turn a complaint into a suite of like cases, with verified answers."""
    agent = open_agent()
    _follow_writing(agent, run_async(agent.suites.write(turns or [])), no_wait, as_json)


@suite_app.command(epilog="Example: pawl suite widen dates")
def widen(name: str, no_wait: NoWait = False, as_json: Json = False) -> None:
    """Add model-labelled cases to a small suite, like those that it has."""
    agent = open_agent()
    _follow_writing(agent, run_async(agent.suites.widen(name)), no_wait, as_json)


@suite_app.command(epilog="Example: pawl suite review --drop 3f9a1c2b")
def review(
    name: Annotated[
        str | None, typer.Argument(help="List every case of this suite, and its programs.")
    ] = None,
    accept: Annotated[
        list[str] | None, typer.Option(metavar="ID", help="A case or a family. May be repeated.")
    ] = None,
    drop: Annotated[list[str] | None, typer.Option(metavar="ID", help="Likewise.")] = None,
    show_sealed: Annotated[
        bool, typer.Option("--show-sealed", help="Sealed cases too. Keep them from the agent.")
    ] = False,
    as_json: Json = False,
) -> None:
    """See the cases that were written or suggested, and accept or drop them."""
    from pawl.views import suites

    agent = open_agent()
    if accept or drop:
        accepted, dropped = agent.suites.review(accept or [], drop or [])
        result(
            as_json,
            {"accepted": accepted, "dropped": dropped},
            f"Accepted {len(accepted)}, and dropped {len(dropped)}.",
        )
    else:
        result(
            as_json,
            *suites.for_review(agent.store, name and agent.suites.name(name), show_sealed=show_sealed),
        )


def _against_the_main_model(agent: "Pawl", scores: "Scores", alias: str) -> "Report":
    """Another model's scores, with the comparison. They are paid for, so they are shown even if that fails."""
    from pawl.cli.following import counter
    from pawl.views import model_comparison

    version, error = scores.facts()["version"], None
    try:
        main = run_async(agent.suites.on_main_model(version, scores.selection.cases, counter))
        found = model_comparison.compare(agent.store, scores.selection.members, main, scores.episodes)
        compared, words = found.model_dump(), model_comparison.in_words(found, alias)
    except NotReady as failure:
        compared, words = None, f"It could not be compared with the main model. {(error := str(failure))}"
    facts = {"model": alias, "comparison": compared, "comparison_error": error}
    return scores.facts() | facts, f"On the model {alias}:\n{scores.text()}\n\n{words}"


def _follow_writing(agent: "Pawl", request: "CaseRequest", no_wait: bool, as_json: bool) -> None:
    from pawl.store.changes.complaints import Complaints
    from pawl.views import suites

    if request.state == "writing" and not no_wait:
        tell(f"Started {request.id}. It goes on if you leave, and takes minutes on a local model.")
        request = run_async(agent.suites.wait_for_cases(request.id))
    facts = {**suites.request_facts(request), "cost_usd": Complaints(agent.store).cost_usd(request.id)}
    lines = [request.reason]
    if request.suite:
        facts |= (counts := run_async(suites.counts(agent.catalogue, request.suite)))
        name = f'"{request.suite}"' if " " in request.suite else request.suite
        lines = [
            request.reason,
            suites.in_words(counts),
            f"Check them with `pawl suite review {name}{' --show-sealed' * bool(counts['waiting'])}`, "
            f"then run `pawl improve --suite {name}`.",
        ]
        if not (counts["practice"] or counts["waiting"]):
            lines.append(
                "Its originals are all sealed, so the proposer has none to study. Add a few more cases."
            )
    if request.state == "writing":
        lines = [f"Stored as {request.id}. `pawl suite review` shows how it ends."]
    if request.state in ("unwritable", "failed"):
        if as_json:
            result(True, {**facts, "error": request.reason}, "")
        tell(
            f"Error: No cases were written. {request.reason} Try again, or bring your own with `pawl suite add`."
        )
        raise typer.Exit(1)
    result(as_json, facts, "\n".join(lines))
