"""Joining what live turns show to the cases that were written from them."""

from collections.abc import Sequence

from pawl.store.changes.complaints import CaseRequest
from pawl.store.changes.weaknesses import Weakness


def join(
    live: Sequence[Weakness], practised: Sequence[Weakness], requests: Sequence[CaseRequest]
) -> list[Weakness]:
    """Merge into each live weakness the failing cases that were written for it, so that it is listed once."""
    joined, absorbed = [], set()
    for weakness in live:
        suites = [each.suite for each in requests if each.suite and _is_for(each, weakness)][-1:]
        same = [each for each in practised if (each.suites, each.claim) == (suites, weakness.claim)]
        absorbed |= {each.id for each in same}
        cases = [case for each in same for case in each.cases]
        joined.append(weakness.model_copy(update={"suites": suites, "cases": cases}))
    return [*joined, *(each for each in practised if each.id not in absorbed)]


def _is_for(request: CaseRequest, weakness: Weakness) -> bool:
    if request.weakness and request.weakness.id == weakness.id:
        return True
    return set(weakness.turns) <= set(request.turns)
