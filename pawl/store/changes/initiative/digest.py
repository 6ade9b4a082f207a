"""The digest that tells the owner of the loop's work: what changed, the proof, the cost, and how to undo it."""

import math
from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import Any

from pawl.base.wording import counted, excerpt
from pawl.store.changes.change import Change
from pawl.store.changes.evidence import Tally
from pawl.store.changes.initiative.campaigns import AMBIENT, Attempt
from pawl.store.store import Store

MOST_TOLD = 10
WITHOUT_NEWS = timedelta(days=1)
"""How long attempts that changed nothing are held back before a digest reports them."""
_NEWS = ("adopted", "canary", "awaiting_approval")
_HEADS = {
    "adopted": "Adopted",
    "canary": "In its canary",
    "awaiting_approval": "Waits for you",
    "running": "Open",
}


def facts(store: Store, attempts: Sequence[Attempt]) -> dict[str, Any]:
    """The digest as data. It holds sealed figures, so it is only for the owner's terminal."""
    tabs = [store.spend.limits.tab(each.id) for each in attempts]
    shown = {"id", "state", "tier", "surface", "paths", "reason", "evidence"}
    return {
        "changes": [
            {
                **change.model_dump(mode="json", include=shown),
                "weakness": attempt.weakness,
                "cost_usd": tab.usd,
                "undo": _undo(change),
            }
            for attempt, tab in zip(attempts, tabs, strict=True)
            if (change := _change(store, attempt))
        ],
        "other_work": [
            each.model_dump(mode="json", include={"id", "kind", "weakness", "outcome", "detail"})
            for each in attempts
            if each.kind != "change"
        ],
        "cost_usd": round(sum(tab.usd for tab in tabs), 6),
        "model_minutes": sum(tab.seconds for tab in tabs) / 60,
    }


def text(store: Store, attempts: Sequence[Attempt], *, sealed: bool) -> str:
    """The digest as text. Without `sealed`, it is safe to pass through channel adapters or be quoted in a reply.

    Sealed figures are then left out, as are exact costs and times, which tell how long a sealed trial ran.
    """
    news_last = sorted(attempts, key=lambda each: _standing(store, each) in _NEWS)
    told = [each for each in attempts if each in news_last[-MOST_TOLD:]]
    lines = [line for each in told for line in _lines(store, each, sealed)]
    if more := len(attempts) - len(told):
        lines.append(f"{more} more attempts are left out. `pawl changes` lists the changes.")
    sums = facts(store, attempts)
    if sealed:
        return "\n".join(
            [*lines, f"Cost: ${sums['cost_usd']:.2f}, and {sums['model_minutes']:.1f} model minutes."]
        )
    most = math.ceil(round(sums["cost_usd"] * 4, 6)) / 4
    cost = f"Cost: {f'at most ${most:.2f}' if most else '$0'}. `pawl initiative` has the exact figures."
    return "\n".join(["What Pawl did to improve itself:", *lines, cost])


def send_if_due(store: Store, now: datetime) -> None:
    """Send a digest if one is due. A change is reported again when it leaves its canary or is decided on."""
    quiet = store.campaigns.orders().quiet_hours
    if quiet and quiet.until(now):
        return
    with store.db.transaction():
        ended = [each for each in store.campaigns.attempts(AMBIENT) if each.outcome]
        untold = {
            each.id: standing
            for each in ended
            if each.reported in (None, "canary", "awaiting_approval")
            and (standing := _standing(store, each)) not in (each.reported, "running")
        }
        due = [each for each in ended if each.id in untold]
        if any(untold[each.id] in _NEWS or now - each.began >= WITHOUT_NEWS for each in due):
            store.notices.tell(text(store, due, sealed=False))
            for each in due:
                store.campaigns.keep(each, reported=untold[each.id])


def _change(store: Store, attempt: Attempt) -> Change | None:
    return store.changes.get(attempt.id) if attempt.kind == "change" else None


def _standing(store: Store, attempt: Attempt) -> str:
    return change.state if (change := _change(store, attempt)) else "done"


def _lines(store: Store, attempt: Attempt, sealed: bool) -> list[str]:
    about = [f"  For: {excerpt(attempt.summary, 200)}"] if attempt.weakness else []
    if (change := _change(store, attempt)) is None:
        return [f"- {excerpt(attempt.detail or 'Under way.', 300)}", *about]
    files = f" ({excerpt(', '.join(change.paths), 200)})" if change.paths else ""
    lines = [f"- {_HEADS.get(change.state, 'Not kept')}: {change.id}{files}", *about]
    lines.append(f"  {'Proof' if change.state in _NEWS else 'Why'}: {excerpt(change.reason, 300)}")
    if evidence := change.evidence:
        lines += _tally("Practice", evidence.practice) + _tally("Sealed", evidence.sealed if sealed else None)
        if sealed and evidence.threshold:
            lines.append(f"  Evidence: {evidence.e_value:,.1f}; {evidence.threshold:,.0f} is proof")
    if undo := _undo(change):
        lines.append(f"  Undo: `{undo}`. Read it: `pawl show {change.id}`")
    return lines


def _tally(name: str, tally: Tally | None) -> list[str]:
    if not (tally and tally.cases):
        return []
    cases = counted(tally.cases, "case")
    return [f"  {name}: {tally.incumbent:.0%} before, {tally.candidate:.0%} after, on {cases}"]


def _undo(change: Change) -> str | None:
    if change.state == "adopted":
        return f"pawl rollback --only {change.id}"
    return f"pawl reject {change.id}" if change.state in _NEWS else None
