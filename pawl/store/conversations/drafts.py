"""A model's partial reply while it streams, for clients to show. It is no part of the record."""

import asyncio

from pydantic import BaseModel

from pawl.store.db import collections
from pawl.store.db.documents import Documents
from pawl.store.store import Store

SAVE_SECONDS = 0.1


class _Draft(BaseModel, frozen=True):
    turn: str
    after: int
    text: str


def read(store: Store, stream: str, turn: str) -> str:
    """The text streamed so far. Empty unless a model is writing for this turn."""
    draft = _documents(store).get(stream)
    return draft.text if draft and (draft.turn, draft.after) == (turn, _last_call(store, stream)) else ""


class Drafter:
    """Saves one round's streamed text. An answer that is complete within `SAVE_SECONDS` costs no write."""

    def __init__(self, store: Store, stream: str, turn: str) -> None:
        self._store, self._stream, self._turn = store, stream, turn
        self._pieces: list[str] = []
        self._after, self._saved = 0, False
        self._timer: asyncio.TimerHandle | None = None

    def add(self, piece: str) -> None:
        """Append a piece of text. An empty piece discards the text so far."""
        if not piece:
            self.void()
            return
        if not self._pieces:
            self._after = _last_call(self._store, self._stream)
        self._pieces.append(piece)
        self._timer = self._timer or asyncio.get_running_loop().call_later(SAVE_SECONDS, self._save)

    def _save(self) -> None:
        self._timer, self._saved = None, True
        text = self._store.vault.hidden().scrub_unfinished("".join(self._pieces))
        _documents(self._store).put(self._stream, _Draft(turn=self._turn, after=self._after, text=text))

    def void(self) -> None:
        if self._timer:
            self._timer.cancel()
        if self._saved:
            _documents(self._store).remove(self._stream)
        self._pieces, self._timer, self._saved = [], None, False


def _documents(store: Store) -> Documents[_Draft]:
    return Documents(store.db, None, collections.DRAFTS, _Draft)


def _last_call(store: Store, stream: str) -> int:
    return next((event.seq for event in store.record.latest(stream, ["model_called", "turn_started"], 1)), 0)
