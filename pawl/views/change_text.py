"""A change in words, for a terminal: its trial, and how it did in shadow, in its canary and on probation."""

import itertools
import shutil
import textwrap
from collections.abc import Iterator
from typing import Any

from evals.canary.tripwires import ACCEPT_THRESHOLD
from pawl.base.wording import counted, inert, shorten, table
from pawl.store.changes.change import Change
from pawl.store.changes.evidence import Answer, Contestant, Evidence, FamilyTally, HarmCheck, Shadow, Tally
from pawl.store.changes.watches import Arm, Watch

ONLY_CHECKED = "requested, with no trial: nothing is proved of other inputs, or of harm to other work"
MAX_LINES = 12


def change_text(change: Change, watches: list[Watch], cost_usd: float, link: str | None) -> str:
    tagged = f", tagged {' or '.join(change.tags)}" if change.tags else ""
    claim = f"{change.claim}, on {', '.join(change.suites) or 'the default suites'}{tagged}"
    facts: list[tuple[str, Any]] = [
        ("Change", change.id),
        ("State", change.state + " (unproven)" * (change.state == "adopted" and change.verdict != "better")),
        ("Reason", change.reason),
        ("Goal", change.goal),
        ("From", change.offer),
        ("Claim", ONLY_CHECKED if change.is_owner_install else claim),
        ("Tier", change.tier),
        (
            "Candidate",
            change.candidate and change.base and f"{change.candidate[:12]}, built on {change.base[:12]}",
        ),
        *(contestant_rows(change.contestants) if len(change.contestants) > 1 else []),
        ("Repeats", change.repeats and f"{change.repeats}, which was rolled back"),
        ("Fixed point", change.fixed_point),
        *(("Example", line) for line in (change.installation.shown(2000) if change.installation else [])),
        *(("Needs", line) for line in (change.installation.needs.shown() if change.installation else [])),
        *(evidence_rows(change.evidence) if change.evidence else []),
        *(harm_check_rows(change.harm_check) if change.harm_check else []),
        ("Shadow", change.shadow and shadow_summary(change.shadow)),
        *(row for watch in watches for row in watch_rows(watch)),
        ("Cost", f"${cost_usd:.2f}"),
        ("Temporal", link),
        ("Next", _next_step(change)),
    ]
    if staged := change.own_source:
        instead = {
            "Claim": f"a change to Pawl's own source that passes {staged.command or 'its verification'}",
            "Candidate": staged.commit and f"{staged.commit[:12]}, built on {staged.base[:12]}",
            "Next": change.state == "inconclusive" and f"`pawl export {change.id}`, and review the branch",
        }
        facts = [(name, instead.get(name, value)) for name, value in facts]
    return table((name, value) for name, value in facts if value)


def contestant_rows(contestants: list[Contestant]) -> Iterator[tuple[str, str]]:
    for each in contestants:
        how = each.flaw or ("not run" if each.tree else each.summary)
        if each.same_as:
            how = f"the same as proposal {each.same_as}"
        elif each.cases:
            how = (
                f"passed {each.passed} of {each.cases} practice cases, against {each.incumbent_passed} before"
            )
        label = f"Proposal {each.number}{' (chosen)' if each.chosen else ''}"
        yield label, f"{', '.join(each.paths) or 'no edit'}: {shorten(how, 200)}"


def evidence_rows(evidence: Evidence) -> list[tuple[str, str]]:
    tallies = {
        "Practice": evidence.practice,
        "Sealed": evidence.sealed,
        "Against the anchor": evidence.anchor,
    }
    tallies |= {f"Also {suite}": tally for suite, tally in evidence.other_suites.items()}
    rows = [(name, _tally(tally)) for name, tally in tallies.items() if tally and tally.cases]
    if evidence.anchor and evidence.anchor.cases:
        rows.append(("The anchor", "a fixed earlier version, against which slow drift shows"))
    rows += family_rows(evidence.families)
    if evidence.model_labelled:
        rows.append(
            (
                "Labels",
                f"{evidence.model_labelled:,} of the sealed cases that it drew from are model-labelled",
            )
        )
    if evidence.threshold:
        rows.append(
            (
                "Evidence",
                f"{evidence.e_value:,.1f}; {evidence.threshold:,.0f} is proof. "
                "It grows as sealed cases bear out the claim",
            )
        )
    if evidence.more_cases:
        rows.append(
            ("To settle it", f"about {evidence.more_cases:,} more sealed cases, if the gain seen is real")
        )
    if evidence.cost_ratio is not None:
        rows.append(
            (
                "Tokens",
                f"{evidence.cost_ratio:.2f} times as many as before. One that the model writes counts as several",
            )
        )
    return rows + [("Note", note) for note in evidence.notes]


def family_rows(families: list[FamilyTally]) -> list[tuple[str, str]]:
    def row(family: FamilyTally) -> tuple[str, str]:
        where = ", ".join([family.suite] * (family.name != family.suite) + ["claimed"] * family.claimed)
        result = _tally(family) if family.cases else "not run"
        return (
            "Family",
            f"{family.name}{f' ({where})' if where else ''}: {'HARMED: ' * family.harmed}{result}",
        )

    return [row(family) for family in sorted(families, key=lambda family: not family.harmed)]


def harm_check_rows(check: HarmCheck) -> list[tuple[str, str]]:
    if check.ended_at is None:
        return [("Harm checks", "not finished")]
    return [("Harm found", reason) for reason in check.found] or [("Harm checks", "found no harm")]


def _tally(tally: Tally) -> str:
    return (
        f"{tally.incumbent:.0%} before, {tally.candidate:.0%} after, on {counted(tally.cases, 'case')} "
        f"({tally.wins} won, {tally.losses} lost)"
    )


def _next_step(change: Change) -> str | None:
    decide = (
        f"`pawl approve {change.id} --candidate {(change.candidate or '')[:12]}` or `pawl reject {change.id}`"
    )
    approve = f"pawl approve {change.id}"
    return {
        "canary": f"keep using the agent, or decide now: {decide}",
        "awaiting_approval": decide,
        "inconclusive": f"`pawl reject {change.id}`, or adopt it all the same with `{approve} --despite-harm`"
        if change.harm_found
        else f"add cases and try again, or have it checked for harm and adopted as unproven with `{approve}`",
        "adopted": "`pawl rollback` undoes the newest adoption",
    }.get(change.state)


def shadow_summary(shadow: Shadow) -> str:
    preferred = [each.preferred for each in shadow.turns]
    before, after = ([getattr(each, side) for each in shadow.turns] for side in ("incumbent", "candidate"))
    return (
        f"{len(shadow.turns)} recent turns; incumbent: {_totals(before)}; candidate: {_totals(after)}; a blind "
        f"judge preferred the incumbent in {preferred.count('incumbent')} and the candidate in "
        f"{preferred.count('candidate')}{f'. {shadow.doubt}' if shadow.doubt else ''}"
    )


def side_by_side(shadow: Shadow) -> str:
    width = max(20, (min(shutil.get_terminal_size().columns, 160) - 3) // 2)
    lines: list[str] = []
    for each in shadow.turns:
        columns = [
            [
                f"{side.capitalize()}{' (preferred)' if each.preferred == side else ''}",
                *_wrapped(answer, width),
            ]
            for side, answer in (("incumbent", each.incumbent), ("candidate", each.candidate))
        ]
        lines += ["", f"> {shorten(each.request, 2 * width)}"]
        lines += (
            f"{left:{width}} | {right}".rstrip()
            for left, right in itertools.zip_longest(*columns, fillvalue="")
        )
    return "\n".join(lines)


def watch_rows(watch: Watch) -> list[tuple[str, str]]:
    reading = watch.reading
    standing = (
        f"{watch.outcome}. {watch.why}"
        if watch.outcome
        else f"running, until {watch.deadline:%F} or a verdict"
    )
    rows = [(watch.kind.capitalize(), standing)]
    if reading.version.turns:
        rows.append(("- its turns", _arm(reading.version)))
    if reading.version.turns and watch.kind != "probation":
        rows.append(("- the control's", _arm(reading.control)))
        rows.append(
            ("- evidence of harm", f"{reading.accept_evidence:,.2f}; {ACCEPT_THRESHOLD} rolls it back")
        )
    return rows


def _arm(arm: Arm) -> str:
    return (
        f"{arm.turns}, with {arm.rated} rated, {arm.rejected} rejected and {arm.faults} failed; typically "
        f"{arm.median_tokens:,.0f} tokens and {arm.median_seconds:.1f} s"
    )


def _totals(answers: list[Answer]) -> str:
    return (
        f"{sum(each.failed for each in answers)} failed, {sum(each.tokens for each in answers):,} tokens, "
        f"{sum(each.seconds for each in answers):.1f} s"
    )


def _wrapped(answer: Answer, width: int) -> list[str]:
    text = inert(f"[Failed. {answer.text}]" if answer.failed else answer.text)
    lines = [line for part in text.splitlines() for line in textwrap.wrap(part, width) or [""]]
    return lines if len(lines) <= MAX_LINES else [*lines[:MAX_LINES], "[--json has more.]"]
