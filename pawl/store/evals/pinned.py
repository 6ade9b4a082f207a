"""Takes out of their suites the cases, made of real turns, that quote a note or a rule which was taken back.

Every run of such a case would send the old text to a model again. Cases from the owner's files are left alone.
"""

from collections.abc import Iterable
from datetime import datetime
from typing import NamedTuple

from pydantic import AwareDatetime, BaseModel

from pawl.store.db import collections
from pawl.store.db.database import Database
from pawl.store.db.documents import Documents
from pawl.store.evals.cases import Cases
from pawl.store.evals.episodes import Episodes
from pawl.store.memory import wordings

RECALL = "recall"


class Said(NamedTuple):
    """One wording of a note or a rule, the turn that it came from, and when."""

    text: str
    turn: str | None
    at: datetime


# Only the fields that are read here. The whole models are in higher layers.
class _Request(BaseModel):
    requested_at: AwareDatetime
    read: list[str] = []


class _Family(BaseModel):
    suite: str
    origin: str
    cases: list[str]
    request: str | None = None


class _Exchange(BaseModel):
    user: str
    assistant: str


class _Fixture(BaseModel):
    tool: str
    result: str


class _Case(BaseModel):
    input: str
    earlier: list[_Exchange] = []
    fixtures: list[_Fixture] = []

    @property
    def recalled(self) -> list[str]:
        return [each.result for each in self.fixtures if each.tool == RECALL]


class _Withdrawn(BaseModel):
    suite: str


class PinnedCases:
    def __init__(self, database: Database, cases: Cases, episodes: Episodes) -> None:
        self._cases, self._episodes = cases, episodes
        self._requests = Documents(database, None, collections.CASE_REQUESTS, _Request)
        self._families = Documents(database, None, collections.CASE_FAMILIES, _Family)
        self.withdrawn = Documents(database, None, collections.WITHDRAWN_CASES, _Withdrawn)
        """By id, the dropped cases that the harness may still hold as worked examples."""

    def with_history(self) -> set[str]:
        """The cases that hold part of a conversation: earlier turns, or what a tool fetched or recalled."""
        return self._holding('"earlier":[{') | self._holding('"fixtures":[{')

    def with_files(self) -> set[str]:
        """The cases that hold files. Even an invented one has the name and the header of the owner's."""
        return self._holding('"files":{"')

    def withdraw(self, said: Iterable[Said], kept: str = "") -> None:
        """Drop the cases that quote any of these wordings, apart from what is `kept`. Call it in a transaction.

        A wording counts only for cases written after it, or the agent could drop any case by a note that it forgets.
        """
        if not (requests := {name: each for name, each in self._requests.all().items() if each.read}):
            return
        gone = [each for each in said if wordings.plain(each.text) not in wordings.plain(kept)]
        for family in self._families.all().values():
            request = requests.get(family.request or "")
            if request and (before := [each for each in gone if each.at < request.requested_at]):
                quoting = []
                for row in self._cases.get_many(family.cases):
                    case = _Case.model_validate_json(row.body)
                    if any(
                        _quotes(case, family, each.text, each.turn in request.read)
                        or _replied_with(case, each.text, kept)
                        for each in before
                    ):
                        quoting.append(row.id)
                self._cases.drop_members(family.suite, quoting)
                self._episodes.remove(quoting)  # Or the proposer and the trainer would still read them.
                for each in quoting:
                    self.withdrawn.put(each, _Withdrawn(suite=family.suite))

    def _holding(self, json_text: str) -> set[str]:
        written = {case for each in self._families.all().values() if each.request for case in each.cases}
        return written & self._cases.ids_containing(json_text)


def _quotes(case: _Case, family: _Family, text: str, read_its_turn: bool) -> bool:
    if any(wordings.plain(text) in wordings.plain(each) for each in case.recalled):
        return True
    said = [*(each.user for each in case.earlier), *[case.input] * (family.origin == "complaint")]
    return read_its_turn and any(wordings.says_the_same(text, each) for each in said)


def _replied_with(case: _Case, text: str, kept: str) -> bool:
    """Whether an earlier reply has the text, one of its values, or one of its words in an exchange about it."""
    if not case.earlier:
        return False
    values = wordings.values(text) - wordings.values(kept)
    words = wordings.own_words(text) - wordings.own_words(kept)
    for each in case.earlier:
        is_about_it = wordings.says_the_same(text, f"{each.user}\n{each.assistant}")
        lost = words - wordings.own_words(each.user) if is_about_it else set()
        if wordings.masked(each.assistant, [wordings.plain(text)], values, lost) != each.assistant:
            return True
    return False
