"""How a change did in real use, in words for its owner: in shadow, in its canary and on probation."""

import itertools
import shutil
import textwrap

from evals.canary.tripwires import ACCEPT_THRESHOLD
from pawl.base.wording import inert, shorten
from pawl.store.changes.evidence import Answer, Shadow
from pawl.store.changes.watches import Arm, Watch

MAX_LINES = 12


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
