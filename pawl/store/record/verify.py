"""Check the record against its own hashes and against signed heads, holding a page of it in memory at a time."""

import functools
import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, islice
from typing import Any, TypeVar

from pydantic import ValidationError
from sqlalchemy import Column, Connection, Row, Select, bindparam, func, select

from pawl.base.encoding import digest, stored_bytes
from pawl.base.errors import BadInput
from pawl.store.db.database import Database
from pawl.store.db.schema import agent, artifacts, events, payloads, streams, versions
from pawl.store.record.chain import ROOT, genesis, link
from pawl.store.record.events.operations import ContentErased, SecretsScrubbed, VersionsRedacted
from pawl.store.record.heads import Head, erasure_claim, is_signed, redaction_claim, scrubbing_claim
from pawl.store.record.signing import Signer, departure, foreign_key
from pawl.store.store import Store
from pawl.store.versions.git_mirror import Commit, commit_id
from pawl.store.versions.stored_trees import get_tree

MOST_PROBLEMS = 100
_PAGE = 100
_Custody = TypeVar("_Custody", ContentErased, SecretsScrubbed)

_STREAM = (
    select(events, payloads.c.salt, payloads.c.body)
    .outerjoin(payloads)
    .where(events.c.stream == bindparam("stream"))
)
_REDACTIONS = _STREAM.where(events.c.kind == "versions_redacted")
_HASH = select(events.c.hash).where(events.c.stream == bindparam("stream"), events.c.seq == bindparam("seq"))
_FROM = (
    select(events.c.seq, events.c.hash)
    .where(events.c.stream == bindparam("stream"), events.c.seq >= bindparam("seq"))
    .order_by(events.c.seq)
    .limit(1)
)


@dataclass(frozen=True)
class Verification:
    events: int
    problems: list[str]
    erased: int
    hashes_hold: bool
    head: Head | None = None
    unsigned: int | None = None
    """How many events no signature covers. None if that is not known."""


def verify_signed(store: Store, kept: Head | None = None) -> Verification:
    """All that `pawl verify` checks. `kept` is a head from elsewhere, and stands in for a home that has none."""
    signer, head, problems = Signer(store), None, list[str]()
    if kept is None or store.home.signing.exists():
        try:
            head = signer.head()  # Before the snapshot, which is then at least as new.
            problems += filter(None, [signer.key_problem(head) if head else None])
        except BadInput as error:
            problems.append(str(error))
        except ValidationError:
            problems.append("The event that names the signing key is damaged.")
    if head and kept and head.public_key != kept.public_key:
        problems.append(f"This home signs with another key than the one that signed at {kept.at}.")
    head = head or kept
    with store.db.transaction(write=False) as connection:
        found = verify(store.db, head)
        problems += dict.fromkeys(filter(None, (departure(store, each) for each in (head, kept) if each)))
        if head and not found.problems:
            problems += filter(None, [foreign_key(store, head)])
        if problems := [*problems, *found.problems]:
            return replace(found, problems=problems, head=head)
        return replace(found, head=head, unsigned=_unsigned(connection, head) if head else found.events)


def verify(database: Database, head: Head | None = None) -> Verification:
    """Check the record's own hashes. `head` only says whose erasures to trust; without it, any announced key's."""
    # One snapshot, so that a running agent cannot make a sound record look broken.
    with database.transaction(write=False) as connection:
        keys = _keys(connection, head)
        breaks = (
            _first_break(connection, each, keys) for each in _pages(connection, select(streams), streams.c.id)
        )
        altered = (
            f"Artifact {row.digest} does not match its digest."
            for row in _pages(connection, select(artifacts), artifacts.c.digest, size=1)
            if digest(stored_bytes(row.content)) != row.digest
        )
        problems = list(islice(chain(filter(None, breaks), _strays(connection), altered), MOST_PROBLEMS))
        # These read stored content, which only means something once its hashes hold.
        meaning = chain(_root_problems(connection), _version_problems(connection, keys))
        problems = problems or list(islice(meaning, MOST_PROBLEMS))
        total = connection.execute(select(func.count(events.c.id))).scalar_one()
        whole = connection.execute(select(func.count()).select_from(events.join(payloads))).scalar_one()
        return Verification(total, problems, erased=total - whole, hashes_hold=not problems)


def _pages(
    connection: Connection, query: Select[Any], by: Column[Any], size: int = _PAGE, **parameters: object
) -> Iterator[Row[Any]]:
    """Yield the rows a page at a time. A server's driver would fetch the whole result at once."""
    first, later = _paged(query, by, size)
    page = connection.execute(first, parameters).all()
    while page:
        yield from page
        if len(page) < size:
            return
        page = connection.execute(later, {**parameters, "last": page[-1]._mapping[by]}).all()


@functools.lru_cache(maxsize=16)
def _paged(query: Select[Any], by: Column[Any], size: int) -> tuple[Select[Any], Select[Any]]:
    """The first page's statement and the others'. Building them takes longer than checking a short stream."""
    first = query.order_by(by).limit(size)
    return first, first.where(by > bindparam("last"))


def _first_break(connection: Connection, stream: Row[Any], keys: Sequence[str]) -> str | None:
    start = genesis(stream.id, stream.scope, stream.forked_from)
    previous, seq, erased, scrubbed = start, 0, None, dict[int, str]()
    for row in _pages(connection, _STREAM, events.c.seq, stream=stream.id):
        if seq == 0 and row.seq > 1 and row.body is None:
            # A pruned stream keeps only the last of its events, whose hash the erasure after it has signed.
            erasures = _signed(connection, ContentErased, stream.id, start, keys)
            if any(each.why == "retention" and each.spans == [(1, row.seq)] for each in erasures):
                previous, seq = row.hash, row.seq
                continue
        seq += 1
        if row.seq != seq:
            return f"{stream.id}: event {seq} is missing."
        if link(previous, row._asdict()) != row.hash:
            return f"{stream.id}: the chain breaks at event {seq} ({row.id})."
        if row.body is None:
            if erased is None:
                erasures = _signed(connection, ContentErased, stream.id, start, keys)
                erased = sorted((span for each in erasures for span in each.spans), reverse=True)
            while erased and erased[-1][1] < seq:
                erased.pop()
            if not erased or erased[-1][0] > seq:
                return f"{stream.id}: the chain holds at event {seq} ({row.id}), but its content is gone."
        elif (found := digest(stored_bytes(row.salt) + stored_bytes(row.body))) != row.payload_digest:
            scrubbed = scrubbed or scrubbed_digests(connection, stream, keys)
            if scrubbed.get(seq) != found:
                return f"{stream.id}: the content of event {seq} ({row.id}) was altered."
        previous = row.hash
    if (seq, previous) != (stream.head_seq, stream.head_hash):
        return f"{stream.id}: it ends at event {seq}, which is not its recorded head."
    return None


def _strays(connection: Connection) -> Iterator[str]:
    """Report events whose stream has no row, so that removing the row cannot take them out of the check."""
    unlisted = select(events.c.stream).outerjoin(streams).where(streams.c.id.is_(None)).distinct()
    for stream in connection.scalars(unlisted.limit(MOST_PROBLEMS)).all():
        yield f"{stream}: it has events, but is not among the streams."


def _keys(connection: Connection, head: Head | None) -> list[str]:
    started = _STREAM.where(events.c.kind == "signing_started")
    keys = [head.public_key] if head else []
    for row in connection.execute(
        started.where(events.c.seq <= head.seq) if head else started, {"stream": ROOT}
    ):
        if (
            row.body is not None
            and digest(stored_bytes(row.salt) + stored_bytes(row.body)) == row.payload_digest
        ):
            keys.append(json.loads(row.body)["public_key"])
    return keys


def _signed(
    connection: Connection, kind: type[_Custody], stream: str, start: str, keys: Sequence[str]
) -> Iterator[_Custody]:
    """The stream's events of this kind that one of `keys` has signed for their place in it."""
    of_kind = _STREAM.where(events.c.kind == kind.model_fields["kind"].default)
    for row in _pages(connection, of_kind, events.c.seq, stream=stream):
        try:
            event = kind.model_validate_json(row.body or b"")
        except ValidationError:
            continue
        previous = connection.scalar(_HASH, {"stream": stream, "seq": row.seq - 1})
        if isinstance(event, ContentErased):
            claim = erasure_claim(start, previous, event.why, event.spans)
        else:
            claim = scrubbing_claim(start, previous, event.digests)
        if any(is_signed(key, event.signature, claim) for key in keys):
            yield event


def scrubbed_digests(
    connection: Connection, stream: Row[Any], keys: Sequence[str] | None = None
) -> dict[int, str]:
    """What the payloads that were scrubbed of a secret hash to now, by sequence number."""
    start = genesis(stream.id, stream.scope, stream.forked_from)
    keys = _keys(connection, None) if keys is None else keys
    scrubbings = _signed(connection, SecretsScrubbed, stream.id, start, keys)
    return dict(chain.from_iterable(each.digests for each in scrubbings))


def _root_problems(connection: Connection) -> Iterator[str]:
    incumbent = None
    for row in _pages(connection, _STREAM, events.c.seq, stream=ROOT):
        fact = json.loads(row.body)
        if fact["kind"] in ("version_adopted", "rolled_back"):
            incumbent = fact["version"]
        elif fact["kind"] == "stream_anchored":
            stream, seq = fact["anchored_stream"], fact["head_seq"]
            found = connection.execute(_FROM, {"stream": stream, "seq": seq}).first()
            # Every chain holds by now, so one that goes on only after this event was pruned.
            if seq and (found is None or (found.seq == seq and found.hash != fact["head_hash"])):
                yield f"{stream}: event {seq} is anchored in the root, but is missing or was rewritten."
    if connection.scalar(select(agent.c.incumbent)) != incumbent:
        yield "The live version is not the one that the record last adopted or restored."


def redacted_hashes(connection: Connection, keys: Sequence[str] | None = None) -> dict[str, str]:
    """By version, the commit hash of what a signed redaction left of it."""
    found: dict[str, str] = {}
    keys = _keys(connection, None) if keys is None else keys
    for row in _pages(connection, _REDACTIONS, events.c.seq, stream=ROOT):
        redaction = VersionsRedacted.model_validate_json(row.body)
        if any(is_signed(key, redaction.signature, redaction_claim(redaction.hashes)) for key in keys):
            found |= redaction.hashes
    return found


def _version_problems(connection: Connection, keys: Sequence[str]) -> Iterator[str]:
    def get(key: str) -> bytes:
        return stored_bytes(
            connection.scalar(select(artifacts.c.content).where(artifacts.c.digest == key)) or b""
        )

    redacted = redacted_hashes(connection, keys)
    for row in _pages(connection, select(versions), versions.c.id):
        try:
            tree = get_tree(get, row.tree)
        except ValueError:  # An artifact is missing or damaged.
            tree = {}
        if commit_id(Commit(tree, row.parent, row.message, row.committed_at)) != redacted.get(row.id, row.id):
            yield f"Version {row.id} does not hold the files that were committed under that hash."


def _unsigned(connection: Connection, head: Head) -> int:
    """Count the events that `head` does not cover: the root's after it, and each stream's after its last anchor."""
    signed_anchors = events.alias()
    is_signed_anchor = select(signed_anchors.c.id).where(
        signed_anchors.c.stream == ROOT, signed_anchors.c.seq <= head.seq
    )
    behind = select(streams).where(
        streams.c.id != ROOT,
        ~is_signed_anchor.where(signed_anchors.c.key == "anchor:" + streams.c.head_hash).exists(),
    )
    last_signed = (
        select(events.c.seq)
        .where(events.c.stream == bindparam("stream"))
        .where(is_signed_anchor.where(signed_anchors.c.key == "anchor:" + events.c.hash).exists())
        .order_by(events.c.seq.desc())
        .limit(1)
    )
    root = connection.execute(select(streams.c.head_seq).where(streams.c.id == ROOT)).scalar_one()
    return int(root - head.seq) + sum(
        row.head_seq - (connection.scalar(last_signed, {"stream": row.id}) or 0)
        for row in _pages(connection, behind, streams.c.id)
    )
