"""Suites and their cases, as the pages and the API show them. No sealed case is ever shown."""

from typing import Literal

from pydantic import AwareDatetime, Field

from evals.cases import suites
from evals.cases.catalogue import Catalogue, Selection
from evals.cases.written import families, in_use
from evals.writer import review
from pawl.store.changes import suggestions
from pawl.store.store import Store
from pawl.views import View

CASES_SHOWN = 50


class SuiteSummary(View):
    name: str
    stored: int = Field(description="Cases, apart from those that its generators draw.")
    practice: int = Field(description="Of the stored cases.")
    proof: int = Field(description="Stored cases that are sealed, and can count as proof.")
    model_labelled: int
    generators: list[str]


class PracticeCase(View):
    id: str
    input: str
    expects: str = Field(description="Its answer, or the kind of its first check.")
    tags: list[str]


class WrittenCase(View):
    id: str
    input: str
    answer: str
    state: Literal["waiting", "in_use", "accepted"] = Field(
        description="`waiting` is not used until accepted."
    )


class Family(View):
    """Cases that a model wrote together."""

    id: str
    verified: str = Field(description="How their answers were checked.")
    size: int
    cases: list[WrittenCase] = Field(description="Those that are not sealed.")
    programs: list[str] = Field(description="The solvers that agreed on the answers.")


class CaseRequest(View):
    id: str
    requested_at: AwareDatetime
    turns: list[str]
    state: str = Field(description="writing, written, rule, unwritable or failed; from 0.1.0 also style.")
    reason: str
    suite: str | None
    change: str | None = Field(description="The note that 0.1.0 made of a remark on style.")


class Suite(View):
    """With the standing draw of its generators, as `pawl suite show` counts it."""

    name: str
    cases: int
    practice: int
    proof: int
    must_pass: int
    model_labelled: int
    waiting: int = Field(description="Further cases, which are not used until they are accepted.")
    generators: list[str]
    tags: dict[str, int]
    practice_cases: list[PracticeCase] = Field(description=f"The first {CASES_SHOWN}.")
    families: list[Family]


def summaries(catalogue: Catalogue) -> list[SuiteSummary]:
    """Each suite's counts of stored cases. No generator is run."""
    selections = {name: Selection(in_use(catalogue.store, name)) for name in catalogue.names()}
    return [
        SuiteSummary(
            name=name,
            stored=len(each.cases),
            practice=len(each.practice),
            proof=len(each.sealed),
            model_labelled=len(each.model_labelled),
            generators=list(catalogue.generators(name)),
        )
        for name, each in selections.items()
    ]


async def whole(catalogue: Catalogue, name: str) -> Suite:
    selection = await catalogue.select([name])
    return Suite(
        **catalogue.describe(name, selection),
        practice_cases=practice_cases(catalogue.store, selection.practice[:CASES_SHOWN]),
        families=_families(catalogue.store, name),
    )


def practice_cases(store: Store, ids: list[str]) -> list[PracticeCase]:
    return [
        PracticeCase.from_fields(case, expects=review.answer_of(case))
        for case, sealed in (suites.load(store, each) for each in ids)
        if not sealed
    ]


def suggested(store: Store) -> list[WrittenCase]:
    waiting = suggestions.waiting(store).all().items()
    return [
        WrittenCase(id=name, input=each.input, answer=each.target, state="waiting") for name, each in waiting
    ]


def _families(store: Store, suite: str) -> list[Family]:
    entries, found = review.entries(store, suite, sealed=True), []
    for family in families(store).all().values():
        if own := [each for each in entries if each.family == family.id]:
            shown = [WrittenCase.from_fields(each) for each in own if not each.sealed]
            programs = family.programs if shown else []  # They were written from a sealed case.
            found.append(Family.from_fields(family, size=len(own), cases=shown, programs=programs))
    return found
