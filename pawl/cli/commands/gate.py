"""`pawl gate`: what the gate can prove, how noisy the agent is, and which version drift is measured from."""

from dataclasses import asdict
from typing import Annotated

import typer

from pawl.base.wording import table
from pawl.cli.commands import Json, Suites, Tags, open_catalogue, open_store, run_async
from pawl.cli.output import result

app = typer.Typer()
gate_app = typer.Typer(help="The test that a change has to pass.", no_args_is_help=True)
app.add_typer(gate_app, name="gate")


@gate_app.command(epilog="Example: pawl gate plan --suite dates")
def plan(suite: Suites = None, tag: Tags = None, as_json: Json = False) -> None:
    """What size of gain these cases can prove, and what a trial will cost. It calls no model."""
    from statistics import mean

    from evals.episodes import results
    from evals.gate import threshold
    from evals.gate.evidence import fewest_cases
    from evals.trial import lifetime
    from evals.trial.forecast import forecast

    catalogue = open_catalogue()
    store, settings = catalogue.store, catalogue.settings
    standing = run_async(catalogue.select_some(suite or [], tag or []))
    like_a_trial = run_async(
        catalogue.select(catalogue.resolve(suite or [], tag or []), tag or [], draw="plan")
    )
    practice, sealed = len(standing.practice[: settings.practice_cases]), len(like_a_trial.sealed)
    known = results.recent(store, store.incumbent(), settings.keep)
    seen = [known[case] for case in standing.cases if case in known]
    score = mean(episode.score for episode in seen) if seen else 0.5
    ledger = lifetime.current(store, settings.thorough)
    needed, expected = (
        threshold(ledger.alpha, ledger.trials + 1, ledger.better, ledger.thorough),
        forecast(ledger, practice, sealed, score),
    )
    usd = mean(episode.cost_usd for episode in seen) if seen else None
    seconds = mean(episode.seconds for episode in seen) / settings.parallel if seen else None

    def price(episodes: int) -> str:
        rest = (
            ""
            if usd is None or seconds is None
            else f", ${usd * episodes:.2f} and {seconds * episodes / 60:.0f} minutes"
        )
        return f"about {episodes} episodes{rest}"

    gain = expected.smallest_gain
    rows = [
        ("Cases", f"{practice} for practice, {sealed} that can count as proof"),
        (
            "Live version",
            f"{score:.0%} on {len(seen)} of them"
            if seen
            else "not measured, so taken as 50%; run `pawl eval`",
        ),
        (
            "Next trial",
            f"number {ledger.trials + 1}: needs evidence of {needed:,.0f}, at least {fewest_cases(needed)} sealed wins",
        ),
        (
            "Can prove",
            f"a gain of {gain * 100:.0f} points or more, four times in five"
            if gain
            else "no gain reliably; add cases that the agent fails",
        ),
        ("A good change", f"{price(expected.episodes_if_good)}, and then the no-harm checks"),
        ("A useless one", price(expected.episodes_if_useless)),
    ]
    facts = {"practice": practice, "proof": sealed, "score": score if seen else None, "threshold": needed}
    result(as_json, {**facts, **asdict(expected), "episode_usd": usd}, table(rows))


@gate_app.command(epilog="Example: pawl gate calibrate --suite dates")
def calibrate(
    suite: Suites = None,
    tag: Tags = None,
    cases: Annotated[int, typer.Option(min=2, help="The most cases to run, twice each.")] = 60,
    as_json: Json = False,
) -> None:
    """Run the live version against itself, to measure its noise. It costs no error budget."""
    from evals.trial.forecast import against_itself
    from pawl.cli.following import counter
    from pawl.service.operations import Pawl

    catalogue = open_catalogue()
    version = catalogue.store.incumbent()

    async def run_twice() -> list[list[float]]:
        chosen = (await catalogue.select_some(suite or [], tag or [])).cases[:cases]
        agent = await Pawl.connect(catalogue.store)
        runs = [
            await agent.evaluate(version, chosen, counter(label, len(chosen)))
            for label in ("First run", "Second run")
        ]
        return [[episode.score for episode in episodes] for episodes in runs]

    found = against_itself(*run_async(run_twice()))
    result(
        as_json,
        {"version": version, **asdict(found)},
        f"The same version scored {found.first:.0%} and {found.second:.0%} on {found.cases} cases, and disagreed with "
        f"itself on {found.disagreements}.\nAt this size, a difference of up to {found.noise * 100:.0f} points is "
        f"noise. The gate's verdict on the two runs: {found.verdict}.",
    )


@gate_app.command(epilog="Example: pawl gate anchor 3f9a1c2b")
def anchor(
    version: Annotated[
        str | None, typer.Argument(help="A version that was adopted. Without it, show the anchor.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Pin the version that no later one may fall behind. At first it is the seed."""
    from pawl.store.changes.adoption import pin_anchor

    store = open_store(check_settings=False)
    if version:
        pin_anchor(store, version)
    result(as_json, {"anchor": store.anchor()}, f"The anchor is version {store.anchor()[:12]}.")
