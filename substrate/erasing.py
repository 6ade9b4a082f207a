"""Removing content from the record, with a signed event that accounts for it."""

from collections.abc import Callable
from typing import Any, Literal

from sqlalchemy import Row, bindparam, delete, select

from substrate.encoding import digest, stored_bytes
from substrate.events.custody import ContentErased
from substrate.heads import erasure_claim
from substrate.record import genesis
from substrate.schema import events, payloads, streams
from substrate.signing import Signer
from substrate.store import Store

_PAGE = 100
_WITH_CONTENT = (
    select(
        events.c.id, events.c.seq, events.c.kind, events.c.payload_digest, payloads.c.salt, payloads.c.body
    )
    .join(payloads)
    .where(events.c.stream == bindparam("stream"), events.c.seq > bindparam("after"))
    .where(events.c.kind != "content_erased")
    .order_by(events.c.seq)
    .limit(_PAGE)
)


class Eraser:
    def __init__(self, store: Store) -> None:
        """Raises `NotReady` unless this home can sign. Never make one inside a transaction."""
        self._store, self._db, signer = store, store.db, Signer(store)
        signer.sign()
        self._key = signer.key()

    def erase(
        self,
        stream: str,
        which: Callable[[str, str], bool] = lambda kind, body: True,
        why: Literal["owner", "retention"] = "owner",
    ) -> int:
        """Remove the payloads and salts that `which` picks by kind and JSON. Returns how many.

        The event accounts for none that was missing or altered before, so erasing hides nothing from `verify`.
        """
        spans, count, after = list[tuple[int, int]](), 0, 0
        with self._db.transaction():
            guests = self._store.turns.is_a_guests(stream)
            while page := self._db.rows(_WITH_CONTENT, stream=stream, after=after):
                chosen = [
                    row for row in page if which(row.kind, stored_bytes(row.body).decode(errors="replace"))
                ]
                for row in filter(_is_intact, chosen):
                    joins = bool(spans) and spans[-1][1] == row.seq - 1
                    spans.append((spans.pop()[0] if joins else row.seq, row.seq))
                if chosen:
                    self._db.execute(delete(payloads).where(payloads.c.event.in_([row.id for row in chosen])))
                count, after = count + len(chosen), page[-1].seq
            if spans:
                self._account(stream, why, spans, guests=guests)
        return count

    def prune(self, stream: str) -> None:
        """Remove a finished stream's events as well, all but the last one's hash. The caller has verified them."""
        with self._db.transaction():
            last = self._db.value(select(streams.c.head_seq).where(streams.c.id == stream))
            self._db.execute(
                delete(payloads).where(
                    payloads.c.event.in_(select(events.c.id).where(events.c.stream == stream))
                )
            )
            self._db.execute(delete(events).where(events.c.stream == stream, events.c.seq < last))
            self._account(stream, "retention", [(1, last)])

    def _account(
        self,
        stream: str,
        why: Literal["owner", "retention"],
        spans: list[tuple[int, int]],
        guests: bool = False,
    ) -> None:
        [head] = self._db.rows(select(streams).where(streams.c.id == stream))
        claim = erasure_claim(genesis(stream, head.scope, head.forked_from), head.head_hash, why, spans)
        erased = ContentErased(why=why, spans=spans, signature=self._key.sign(claim).hex(), guests=guests)
        self._store.record.append(stream, erased)
        self._store.record.anchor(stream)


def _is_intact(row: Row[Any]) -> bool:
    return bool(digest(stored_bytes(row.salt) + stored_bytes(row.body)) == row.payload_digest)
