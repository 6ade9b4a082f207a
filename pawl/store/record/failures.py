"""Keeps the words of activities' errors, for which Temporal is given only a code.

An error can quote a request, and nothing can be erased from a workflow's history. The words are needed only until the
step that records the outcome has copied them to a turn or a change.
"""

import re
from collections.abc import Callable
from datetime import UTC, datetime

from pydantic import AwareDatetime, BaseModel

from pawl.base.encoding import digest
from pawl.store.db import collections
from pawl.store.db.database import Database
from pawl.store.db.documents import Documents

KEPT = 200
_CODE = re.compile(r"(\w+) \((failure-[0-9a-f]{16})\)")


class Failure(BaseModel, frozen=True):
    text: str
    at: AwareDatetime


class Failures:
    def __init__(self, database: Database, scrub: Callable[[str], str]) -> None:
        self._db, self._scrub = database, scrub
        self._documents = Documents(database, None, collections.FAILURES, Failure)

    def keep(self, activity: str, kind: str, text: str) -> str:
        """Store an error's words in place of that activity's earlier ones, and return the code for them."""
        name = f"failure-{digest(activity.encode())[:16]}"
        words = self._scrub(text).encode(errors="replace").decode()
        with self._db.transaction():
            self._documents.put(name, Failure(text=words, at=datetime.now(UTC)))
            stored = self._documents.all()
            for old in sorted(stored, key=lambda each: stored[each].at)[:-KEPT]:
                self._documents.remove(old)
        return f"{kind} ({name})"

    def in_words(self, cause: str) -> str:
        """The words that a code stands for. Any other text is returned as it is."""
        if not (code := _CODE.fullmatch(cause)):
            return cause
        failure = self._documents.get(code[2])
        return (
            self._scrub(failure.text)
            if failure
            else f"It failed with {code[1]}. The details are no longer kept."
        )

    def clear(self) -> None:
        """Delete them all, as nothing tells which of them quote a conversation."""
        for name in self._documents.all():
            self._documents.remove(name)
