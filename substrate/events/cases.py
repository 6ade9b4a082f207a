"""Cases that no person wrote. These events are in sealed streams."""

from typing import Literal

from pydantic import BaseModel


class CasesRequested(BaseModel, frozen=True):
    kind: Literal["cases_requested"] = "cases_requested"
    turns: list[str]
    widens: str | None


class CasesConcluded(BaseModel, frozen=True):
    kind: Literal["cases_concluded"] = "cases_concluded"
    state: str
    reason: str


class CasesReviewed(BaseModel, frozen=True):
    kind: Literal["cases_reviewed"] = "cases_reviewed"
    decision: Literal["accepted", "dropped"]
    cases: list[str]


CaseEvent = CasesRequested | CasesConcluded | CasesReviewed
