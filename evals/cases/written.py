"""The families of cases that no person wrote, and which of their cases may be used before the owner's review."""

import shlex
from collections import defaultdict
from collections.abc import Sequence
from typing import Any, Literal

from pydantic import BaseModel, Field

from pawl.store.db import collections
from pawl.store.db.documents import Documents
from pawl.store.evals.cases import Member
from pawl.store.memory.rule_families import CheckKind
from pawl.store.store import Store


def _unconfirmed_in_words(stored: dict[str, Any]) -> bool:
    """Release 0.1.0 stored only the sentence."""
    return "programs, written apart" in stored["verified"] and "that a person gave" not in stored["verified"]


class Family(BaseModel, frozen=True):
    """Cases that were written together, and verified in the same way."""

    id: str
    suite: str
    origin: Literal["complaint", "written", "suggested"]
    verified: str = Field(description="How, in a sentence.")
    programs: list[str] = Field(default=[], description="The solvers that agreed, or the check.")
    unconfirmed: bool = Field(
        default_factory=_unconfirmed_in_words,
        description="No person's answer shows that its solvers read the request rightly.",
    )
    widens: list[str] = Field(default=[], description="The cases that it was written from.")
    cases: list[str]
    accepted: list[str] = []
    check: CheckKind | None = Field(default=None, description="Set if it tests conduct, and not an answer.")
    request: str | None = Field(default=None, description="That wrote it. Release 0.1.0 did not note this.")
    rule: int | None = Field(default=None, description="The rule that it tests.")
    procedure: bool = Field(default=False, description="Its cases expect what the live version gave on them.")


def families(store: Store) -> Documents[Family]:
    return Documents(store.db, None, collections.CASE_FAMILIES, Family)


def by_suite(store: Store) -> defaultdict[str, list[Family]]:
    found = defaultdict[str, list[Family]](list)
    for family in families(store).all().values():
        found[family.suite].append(family)
    return found


def procedure_suites(store: Store) -> set[str]:
    return {each.suite for each in families(store).all().values() if each.procedure}


def unreviewed(store: Store, suite: str, ours: Sequence[Family] | None = None) -> set[str]:
    """The cases whose answer is only a model's word: no person gave or accepted it, and nothing else checked it.

    A model agrees with itself on a wrong fact or a misread request, so these can neither prove a change nor veto one.
    A caller that goes through many suites reads `by_suite` once, and gives each one's families as `ours`.
    """
    ours = by_suite(store)[suite] if ours is None else ours
    backed = {
        case
        for each in ours
        for case in (
            each.cases
            if (each.programs and not each.unconfirmed) or each.check or each.procedure
            else each.accepted
        )
    }
    doubtful = {case for each in ours for case in each.cases} - backed
    members = store.cases.members(suite) if doubtful else []
    return {each.case for each in members if each.model_labelled and each.case in doubtful}


def in_use(store: Store, suite: str, ours: Sequence[Family] | None = None) -> list[Member]:
    waiting = unreviewed(store, suite, ours)
    return [each for each in store.cases.members(suite) if each.case not in waiting]


def only_waits(store: Store, suite: str) -> bool:
    """Whether the whole suite waits for review, apart from the requests that it was written from."""
    if not unreviewed(store, suite) or store.cases.generators(suite):
        return False
    own = {
        case for each in families(store).all().values() if each.origin == "complaint" for case in each.cases
    }
    return all(each.case in own for each in in_use(store, suite))


def how_to_review(suite: str) -> str:
    return f"Check them with `pawl suite review {shlex.quote(suite)} --show-sealed`, and accept those that are right."
