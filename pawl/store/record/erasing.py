"""Removing content from the record, with a signed event that accounts for it."""

import secrets
from collections.abc import Callable, Iterable, Mapping
from typing import Any, Literal

from sqlalchemy import Row, bindparam, delete, select, update

from pawl.base.encoding import canonical, digest, stored_bytes
from pawl.store.db.schema import events, payloads, streams
from pawl.store.record.chain import ROOT, genesis
from pawl.store.record.events import Payload
from pawl.store.record.events.operations import ContentErased, SecretsScrubbed, VersionsRedacted
from pawl.store.record.heads import erasure_claim, redaction_claim, scrubbing_claim
from pawl.store.record.signing import Signer
from pawl.store.record.verify import scrubbed_digests
from pawl.store.store import Store
from pawl.store.versions.git_mirror import commit_id

_PAGE = 100
_WITH_CONTENT = (
    select(
        events.c.id, events.c.seq, events.c.kind, events.c.payload_digest, payloads.c.salt, payloads.c.body
    )
    .join(payloads)
    .where(events.c.stream == bindparam("stream"), events.c.seq > bindparam("after"))
    .where(events.c.kind.not_in(("content_erased", "secrets_scrubbed")))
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

        The erasure event omits payloads that were already missing or altered, so it hides nothing from `verify`.
        """
        spans, count, after = list[tuple[int, int]](), 0, 0
        with self._db.transaction() as connection:
            guests, head = self._store.turns.is_a_guests(stream), self._head(stream)
            scrubbed = scrubbed_digests(connection, head) if head else {}
            while page := self._db.rows(_WITH_CONTENT, stream=stream, after=after):
                chosen = [
                    row for row in page if which(row.kind, stored_bytes(row.body).decode(errors="replace"))
                ]
                for row in (each for each in chosen if _is_intact(each, scrubbed)):
                    joins = bool(spans) and spans[-1][1] == row.seq - 1
                    spans.append((spans.pop()[0] if joins else row.seq, row.seq))
                if chosen:
                    self._db.execute(delete(payloads).where(payloads.c.event.in_([row.id for row in chosen])))
                count, after = count + len(chosen), page[-1].seq
            if spans:
                self._account(stream, why, spans, guests=guests)
        return count

    def rewrite(self, stream: str, clean: Mapping[str, Payload]) -> int:
        """Put payloads that are free of secrets in place of these events'. Returns how many.

        One that was altered before is left as it is, for `verify` to find.
        """
        digests = []
        with self._db.transaction() as connection:
            head = self._head(stream)
            assert head is not None
            scrubbed = scrubbed_digests(connection, head)
            for event, payload in clean.items():
                row = self._db.row(_WITH_CONTENT.where(events.c.id == event), stream=stream, after=0)
                if row and _is_intact(row, scrubbed):
                    salt, body = secrets.token_bytes(16), canonical(payload.model_dump(mode="json"))
                    self._db.execute(
                        update(payloads).where(payloads.c.event == event).values(salt=salt, body=body)
                    )
                    digests.append((row.seq, digest(salt + body)))
            if digests:
                claim = scrubbing_claim(
                    genesis(stream, head.scope, head.forked_from), head.head_hash, digests
                )
                self._store.record.append(
                    stream, SecretsScrubbed(digests=digests, signature=self._key.sign(claim).hex())
                )
                if stream != ROOT:
                    self._store.record.anchor(stream)
        return len(digests)

    def vouch_for(self, versions: Iterable[str]) -> None:
        """Sign what these versions hold now, which is no longer what their own hashes cover."""
        hashes = {each: commit_id(self._store.versions.as_commit(each)) for each in versions}
        signature = self._key.sign(redaction_claim(hashes)).hex()
        self._store.record.append(ROOT, VersionsRedacted(hashes=hashes, signature=signature))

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
        head = self._head(stream)
        assert head is not None
        claim = erasure_claim(genesis(stream, head.scope, head.forked_from), head.head_hash, why, spans)
        erased = ContentErased(why=why, spans=spans, signature=self._key.sign(claim).hex(), guests=guests)
        self._store.record.append(stream, erased)
        self._store.record.anchor(stream)

    def _head(self, stream: str) -> Row[Any] | None:
        return self._db.row(select(streams).where(streams.c.id == stream))


def _is_intact(row: Row[Any], scrubbed: Mapping[int, str]) -> bool:
    return digest(stored_bytes(row.salt) + stored_bytes(row.body)) in (
        row.payload_digest,
        scrubbed.get(row.seq),
    )
