"""`pawl suite` and `pawl eval`: managing suites of cases, and scoring the agent on them."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from pawl.base.wording import counted, shorten, table
from pawl.cli.commands import Json, Suites, Tags, open_catalogue, run_async
from pawl.cli.output import result, tell

if TYPE_CHECKING:
    from evals.cases.catalogue import Catalogue, Selection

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
    as_json: Json = False,
) -> None:
    """Add cases from JSON Lines, JSON, YAML, CSV or TSV, or a generator from a .py file."""
    from evals.cases import suites
    from evals.cases.generators import read_generator
    from evals.formats import read_suite

    catalogue = open_catalogue()
    outcome: dict[str, Any] = {"added": 0, "merged": 0, "skipped": [], "notes": []}
    if file.suffix == ".py":
        suites.add_generator(
            catalogue.store, name, file.stem, run_async(read_generator(catalogue.sandbox(), file))
        )
        opening = f"Added the generator {file.stem}."
    else:
        read = read_suite(
            file, skip_unsupported=skip_unsupported, input_column=input_column, target_column=target_column
        )
        added = suites.add(catalogue.store, name, read.cases)
        merged = read.merged + len(read.cases) - added
        outcome = {"added": added, "merged": merged, "skipped": read.skipped, "notes": read.notes}
        opening = f"Added {counted(added, 'case')}{f', and merged {merged} duplicates' if merged else ''}."
    for line in [*(f"Left out: {each}" for each in outcome["skipped"]), *outcome["notes"]]:
        tell(line)
    facts, _ = describe(catalogue, name)
    result(as_json, {**facts, **outcome}, f"{opening} {in_words(facts)}")


@suite_app.command("list", epilog="Example: pawl suite list")
def list_suites(as_json: Json = False) -> None:
    """List the suites."""
    catalogue = open_catalogue()
    found = [describe(catalogue, name)[0] for name in catalogue.names()]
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
    from evals.cases import suites

    catalogue = open_catalogue()
    facts, selection = describe(catalogue, *catalogue.resolve([name]))
    examples = [suites.load(catalogue.store, case)[0] for case in selection.practice]
    lines = [in_words(facts)]
    if facts["tags"]:
        lines.append("Tags: " + ", ".join(f"{tag} ({count})" for tag, count in facts["tags"].items()))
    wanted = [case.target or ", ".join(check.type for check in case.checks) for case in examples]
    lines += [
        "",
        table(
            (shorten(case.input, 80), shorten(what, 30))
            for case, what in zip(examples[:10], wanted, strict=False)
        ),
    ]
    result(
        as_json,
        {**facts, "practice_cases": [case.model_dump(mode="json") for case in examples]},
        "\n".join(lines),
    )


@suite_app.command(epilog="Example: pawl suite remove dates --yes")
def remove(
    name: str,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask.")] = False,
    as_json: Json = False,
) -> None:
    """Remove a suite. The record keeps its cases and results, and each case keeps its side of the seal."""
    from evals.cases import suites
    from pawl.base.errors import BadInput

    catalogue = open_catalogue()
    if catalogue.resolve([name]) == [suites.STARTER]:
        raise BadInput(
            "The starter suite is part of Pawl. Turn it off with the setting `gate.starter = false`."
        )
    if not yes:
        if not sys.stdin.isatty():
            raise BadInput(f"Changes would no longer be checked against {name}. Add --yes to confirm.")
        typer.confirm(f"Stop checking changes against {name}?", abort=True, err=True)
    suites.remove(catalogue.store, name)
    result(as_json, {"removed": name}, f"Removed {name}.")


@app.command("eval", epilog="Example: pawl eval --suite dates --junit results.xml")
def evaluate(
    suite: Suites = None,
    tag: Tags = None,
    junit: Annotated[Path | None, typer.Option(help="Also write the results as JUnit XML.")] = None,
    show_sealed: Annotated[bool, typer.Option("--show-sealed", help="Show failed sealed cases too.")] = False,
    as_json: Json = False,
) -> None:
    """Score the live version on whole suites. The agent never learns the totals."""
    from pawl.base.errors import BadInput
    from pawl.cli.following import counter
    from pawl.service.operations import Pawl
    from pawl.store.access.mounts import Mounts
    from pawl.views.text.scores import Scores

    catalogue = open_catalogue()
    if junit and (junit.is_dir() or not junit.parent.is_dir()):
        raise BadInput(f"Cannot write {junit}. Name a file in a directory that exists.")
    if junit:
        Mounts(catalogue.store).check_unseen(junit.resolve(), "the file holds results on sealed cases")

    async def run() -> Scores:
        selection, store = await catalogue.select_some(suite or [], tag or []), catalogue.store
        progress = counter("Running", len(selection.cases))
        episodes = await (await Pawl.connect(store)).evaluate(store.incumbent(), selection.cases, progress)
        return Scores(store, selection, {episode.case: episode for episode in episodes}, show_sealed)

    scores = run_async(run())
    result(as_json, scores.facts(), scores.text())
    if junit:
        scores.write_junit(junit)


def describe(catalogue: "Catalogue", name: str) -> tuple[dict[str, Any], "Selection"]:
    selection = run_async(catalogue.select([name]))
    return catalogue.describe(name, selection), selection


def in_words(facts: dict[str, Any]) -> str:
    if facts["generators"]:
        return f"{facts['name']} draws fresh sealed cases for each trial, and has {facts['cases']} standing ones."
    text = (
        f"{facts['name']} has {counted(facts['cases'], 'case')}: {facts['practice']} for practice, "
        f"and {facts['proof']} sealed that can count as proof."
    )
    if rest := facts["cases"] - facts["practice"] - facts["proof"]:
        text += f" The other {rest} are rewordings, or can only veto."
    if facts["model_labelled"]:
        text += f" In all, {facts['model_labelled']} are model-labelled."
    if facts["waiting"]:
        text += f" Another {facts['waiting']} wait for `pawl suite review`, and are not used until you accept them."
    return f"{text} `pawl gate plan` says what that can prove."
