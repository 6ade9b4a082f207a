"""The queue of the rule reader, the model that looks for rules in the owner's messages and ratings.

An entry is written in the same transaction as the words that it points to, so an outage loses none.
"""

from collections.abc import Collection
from typing import Literal

from pydantic import BaseModel, Field

from pawl.store.db import collections
from pawl.store.db.database import Database
from pawl.store.db.documents import Documents
from pawl.store.record.chain import new_id


class Entry(BaseModel, frozen=True):
    id: str = Field(description="Of the event that holds the words, if one does. Ids are in order of time.")
    kind: Literal["message", "rating", "rule"]
    turn: str = ""
    rule: int = 0
    failures: int = 0
    problem: str = Field(default="", description="Why the last try failed.")


class Unheard:
    def __init__(self, database: Database) -> None:
        self._db, self._documents = database, Documents(database, None, collections.UNHEARD, Entry)

    def add_message(self, turn: str) -> None:
        self._put(Entry(id=turn, kind="message", turn=turn))

    def add_rating(self, event: str, turn: str) -> None:
        self._put(Entry(id=event, kind="rating", turn=turn))

    def add_rule(self, rule: int) -> None:
        self._put(Entry(id=new_id(), kind="rule", rule=rule))

    def all(self) -> list[Entry]:
        """Oldest first."""
        return list(self._documents.all().values())

    def problem(self) -> str | None:
        """Why the oldest reading that has failed did so."""
        return next((each.problem for each in self.all() if each.failures), None)

    def is_expected(self, turn: str | None = None) -> bool:
        """Whether a reading of this turn, or of any, is worth waiting for: it is due, and none is failing."""
        entries = self.all()
        return any(turn in (None, each.turn) for each in entries) and not any(
            each.failures for each in entries
        )

    def failed(self, entry: Entry, problem: str) -> None:
        with self._db.transaction():
            if self._documents.get(entry.id):
                self._put(entry.model_copy(update={"failures": entry.failures + 1, "problem": problem}))

    def remove(self, entry: Entry) -> bool:
        """Remove an entry. Returns whether it was still there."""
        return self._documents.remove(entry.id)

    def withdraw_rating(self, turn: str) -> None:
        for entry in self.all():
            if (entry.kind, entry.turn) == ("rating", turn):
                self.remove(entry)

    def skip(self, event: str) -> None:
        """Unqueue words that the owner did not type. Call it in the transaction that adds them."""
        self._documents.remove(event)

    def erase(self, turns: Collection[str], rules: Collection[int]) -> None:
        """Remove the entries of these turns and rules. They hold no words, but a `problem` may quote some."""
        for entry in self.all():
            if entry.turn in turns or entry.rule in rules:
                self.remove(entry)

    def _put(self, entry: Entry) -> None:
        self._documents.put(entry.id, entry)
