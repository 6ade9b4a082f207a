"""Finds and ranks the agent's weaknesses from the record. It needs a store, and no model, sandbox or clock.

A goal is made of fixed wording and of the owner's own words. No sealed result is read.
"""

from collections.abc import Iterator, Sequence

from evals.weaknesses import acceptance, cases, complaints, failures, practice, turns, waste
from evals.weaknesses.fading import REPLIES, Fading, aims
from pawl.base.errors import BadInput
from pawl.settings.changes import GateSettings
from pawl.store.changes.complaints import CaseRequest, Complaints
from pawl.store.changes.procedures import procedures
from pawl.store.changes.weaknesses import Weakness
from pawl.store.conversations.corrections import Corrections
from pawl.store.decisions import dismissals
from pawl.store.store import Store

__all__ = ["aims", "dismiss", "dismissed", "find", "restore", "weaknesses"]


def weaknesses(store: Store, gate: GateSettings) -> list[Weakness]:
    """The weaknesses, the most worth fixing first, less those that the owner has dismissed."""
    with store.db.transaction(write=False):
        unwanted, requests, corrections = (
            dismissals(store).all(),
            Complaints(store).all(),
            Corrections(store),
        )
        window = turns.window(store, corrections)
        fading = Fading(store, window, requests, unwanted.values())
        # What a candidate, or a version that was rolled back, did says nothing about the harness in force.
        own = [turn for turn in window if turn.version in fading.age]
        families = practice.families(store, gate, fading)
        repeated = list(failures.rejections(own, fading))
        grouped = {turn.id for weakness, rejected in repeated if weakness.weight for turn in rejected}
        live = [
            *(each for each in complaints.find(store, corrections, fading) if grouped.isdisjoint(each.turns)),
            *(weakness for weakness, _ in repeated),
            *failures.find(own, fading),
            *acceptance.find(own, fading),
            *waste.in_turns(own, fading),
        ]
        practised = [*cases.find(families), *waste.in_practice(families)]
        offered = list(_offered_procedures(store, fading, requests))
    found = [*_with_written_cases([each for each in live if each.weight], practised, requests), *offered]
    return sorted(
        (each for each in found if each.id not in unwanted), key=lambda each: (-each.weight, each.id)
    )


def find(store: Store, gate: GateSettings, weakness: str) -> Weakness:
    for each in weaknesses(store, gate):
        if each.id == weakness:
            return each
    if dismissals(store).get(weakness):
        raise BadInput(f"{weakness} was dismissed. `pawl weaknesses restore {weakness}` brings it back.")
    raise BadInput(f"There is no weakness {weakness[:100]!r}. `pawl weaknesses` lists them.")


def dismiss(store: Store, gate: GateSettings, weakness: str) -> Weakness:
    """Leave a weakness out of the ranking until it is restored, whatever new evidence comes."""
    documents = dismissals(store)
    if (found := documents.get(weakness)) is None:
        documents.put(weakness, found := find(store, gate, weakness))
    return found


def restore(store: Store, weakness: str) -> None:
    if not dismissals(store).remove(weakness):
        raise BadInput(
            f"{weakness[:100]!r} is not dismissed. `pawl weaknesses --dismissed` lists those that are."
        )


def dismissed(store: Store) -> list[Weakness]:
    """The dismissed weaknesses, each as it stood when it was dismissed."""
    return list(dismissals(store).all().values())


def _with_written_cases(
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
    if weakness.id.startswith(REPLIES):  # It has grown out of a complaint that may have its cases already.
        return not set(weakness.turns).isdisjoint(request.turns)
    return set(weakness.turns) <= set(request.turns)


def _offered_procedures(store: Store, fading: Fading, requests: Sequence[CaseRequest]) -> Iterator[Weakness]:
    """Each procedure that has been offered, until a change for it is adopted.

    Once it has a suite, the practice cases are its evidence too, so that the proposer is shown their traces.
    """
    for name, procedure in procedures(store).all().items():
        served = store.traffic.of(procedure.weakness.turns[0])
        if served and not fading.is_fixed(name, served.version):
            suites = [each.suite for each in requests if each.suite and each.basis == name]
            cases = [each.case for suite in suites for each in store.cases.members(suite) if not each.sealed]
            yield procedure.weakness.model_copy(update={"suites": suites, "cases": cases})
