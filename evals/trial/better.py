"""The claim `better`: the screen, then a sealed test that is charged to the lifetime ledger."""

from dataclasses import asdict

from evals import lifetime
from evals.gate import Ledger, Run, Trial, threshold
from evals.gate.evidence import fewest_cases
from evals.gate.sealed import cases_to_prove
from evals.trial.bench import Bench, Finding, scored, tally
from substrate.changes import PROVED, Tally

SMALL_SET = 100
"""Up to this many sealed cases, it is worth running the incumbent on all of them to save a doomed trial."""
LOOK_AHEAD = 512
"""Runs. Only as many are begun as there are workers to take them."""
TOO_FEW = "The suite has too few cases that fail to prove a gain."


async def prove_better(bench: Bench) -> Finding:
    plan = bench.plan
    ledger, gate = _open(bench)
    needed = threshold(ledger.alpha, plan.trials + 1, plan.better, plan.thorough)
    if fault := await _drive(bench, gate, "screen"):
        return fault
    screen = gate.report()
    seen = screen.practice
    practice = f"it won {seen.wins} and lost {seen.losses} of {seen.cases} practice cases"
    bench.ledger_entry = (gate.verdict or "inconclusive", ledger.history)
    if gate.verdict == "worse":
        return Finding("worse", f"It made things worse: {practice}.")
    no_gain = Finding("inconclusive", f"It showed no gain: {practice}.")
    if screen.stop == "screened_out":
        return no_gain

    likely_failures = (1 - seen.incumbent) * len(plan.sealed)
    if screen.stop or (len(plan.sealed) <= SMALL_SET and likely_failures < 2 * fewest_cases(needed)):
        if plan.practice and not (seen.wins or plan.by_owner or screen.stop):
            return no_gain
        bench.doing = "Checking that the suite leaves room for a proof"
        before = await bench.alone(plan.sealed, plan.incumbent, "room", kept_will_do=True)
        if (failures := sum(episode.score < 1 for episode in before)) < fewest_cases(needed):
            return await _describe(bench, failures, needed)
        # Those results decided that the trial is opened. As evidence too, they would favour an unlucky draw.
        bench.forget(plan.sealed)
        ledger, gate = _open(bench)
        await _drive(bench, gate, "screen")

    await _drive(bench, gate, "sealed")
    assert gate.verdict is not None
    bench.ledger_entry = (gate.verdict, ledger.history)
    reasons = {
        "better": f"{PROVED['better']}.",
        "worse": "It did worse on sealed cases.",
        "inconclusive": "The sealed trial did not show a gain.",
    }
    return Finding(gate.verdict, reasons[gate.verdict])


def _open(bench: Bench) -> tuple[Ledger, Trial]:
    plan, store = bench.plan, bench.runtime.store
    ledger = Ledger(thorough=plan.thorough, trials=plan.trials, better=plan.better, history=plan.history)
    return ledger, ledger.open(
        plan.practice,
        plan.sealed,
        plan.seed,
        bench.known(plan.incumbent),
        charge=lambda: lifetime.charge(store, bench.run, plan.thorough),
    )


async def _drive(bench: Bench, gate: Trial, stage: str) -> Finding | None:
    """Answer the gate until it leaves `stage`. Returns early if the candidate keeps breaking in the screen."""
    while True:
        report = gate.report()
        bench.learn(
            practice=Tally(**asdict(report.practice)),
            sealed=Tally(**asdict(report.sealed)),
            e_value=report.evidence,
            threshold=report.threshold,
            curve=list(report.curve),
            more_cases=report.more_cases,
        )
        if stage == "screen" and (fault := bench.recurring_fault()):
            return fault
        if report.stop or report.stage != stage:
            return None
        if report.threshold:
            bench.doing = f"Sealed test: evidence {report.evidence:,.1f} of {report.threshold:,.0f}"
        runs = gate.ask_many(2 * bench.parallel)
        cases = list(dict.fromkeys(run.case for run in runs))[: bench.parallel]
        upcoming = list(dict.fromkeys(run.case for run in gate.ask_many(LOOK_AHEAD)))[len(cases) :]
        for case, (before, after) in zip(cases, await bench.pairs(cases, upcoming=upcoming), strict=True):
            if Run(case, "incumbent") in runs:
                gate.tell(Run(case, "incumbent"), before.score)
            gate.tell(Run(case, "candidate"), after.score)


async def _describe(bench: Bench, failures: int, needed: float) -> Finding:
    """No proof is possible, so nothing is charged. The owner still gets the paired results."""
    bench.doing = "Comparing on a suite that is too small for a proof"
    bench.learn(practice=tally(scored(await bench.pairs(bench.plan.practice))))
    sealed = scored(await bench.pairs(bench.plan.sealed))
    wanted = cases_to_prove(sealed, needed)
    bench.learn(
        f"A proof needs at least {fewest_cases(needed)} sealed wins, and the live version fails only {failures} of "
        f"the {len(bench.plan.sealed)} sealed cases, so no trial was opened and no error budget was spent. These "
        "results show how the two did on these cases. They do not show that a difference would hold on others.",
        sealed=tally(sealed),
        more_cases=max(wanted - sealed.cases, 1) if wanted else bench.evidence.more_cases,
    )
    if sealed.clearly_worse:
        return Finding("worse", "It did worse on sealed cases.")
    return Finding("inconclusive", TOO_FEW)
