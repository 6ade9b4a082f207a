"""Finds what can be removed from the database."""

import re
from collections.abc import Iterator
from datetime import datetime, timedelta
from functools import cache, partial
from pathlib import Path
from typing import Any

from pydantic import AwareDatetime, BaseModel
from sqlalchemy import Select, delete, func, select, tuple_, update

from evals.episodes.results import Episode
from pawl.admin.gc import Removable
from pawl.base.encoding import stored_bytes
from pawl.base.errors import NotReady
from pawl.store.changes.states import OPEN, UNDECIDED
from pawl.store.db import collections
from pawl.store.db.documents import Documents
from pawl.store.db.schema import artifacts, episodes, events, metadata, payloads, shelves, streams, versions
from pawl.store.db.schema.channels import deliveries, delivery_parts
from pawl.store.memory.notes import Memory
from pawl.store.record.erasing import Eraser
from pawl.store.record.verify import verify_signed
from pawl.store.schedules.tasks import Tasks
from pawl.store.store import Store
from pawl.store.versions import weights
from sandbox.files import remove_tree

UNUSED_FOR = timedelta(hours=1)
"""An artifact is stored a moment before what refers to it, so it must be found unused twice, this far apart."""
_READ_BY_PRIORS = ("model_called", "turn_failed")
_LARGEST_INDEX_BYTES = 20_000_000
_HEX = re.compile(rb"[0-9a-f]{64}")
_HOLD_NO_DIGESTS = {"artifacts", "events", "streams", "spend", "passages", "counters"}


class _Unused(BaseModel, frozen=True):
    since: AwareDatetime


def idle_owners(store: Store, since: datetime) -> set[str]:
    """The ended changes, and the other runs, in none of whose streams anything has happened since then."""
    idle, busy = set[str](), {each.id for each in store.changes.all(*OPEN)}
    last = (events.c.stream == streams.c.id) & (events.c.seq == streams.c.head_seq)
    query = select(streams.c.id, events.c.at, events.c.kind).join(events, last)
    for row in _rows(store, query.where((streams.c.scope != "live") | streams.c.id.startswith("change-"))):
        is_old = row.kind == "content_erased" or datetime.fromisoformat(row.at) < since
        (idle if is_old else busy).add(row.id.partition("/")[0])
    return idle - busy


def episode_streams(store: Store, since: datetime) -> Iterator[Removable]:
    """Old transcripts of episodes and proposals. Scores, plans, the ledger and certificates are elsewhere, and stay."""

    @cache
    def eraser() -> Eraser:
        if verify_signed(store).problems:  # Pruning would take the evidence away.
            raise NotReady("The record does not verify, so no episode was pruned. Run `pawl verify`.")
        return Eraser(store)

    def prune(stream: str, is_proposal: bool) -> None:
        signed = eraser()
        with store.db.transaction():
            Memory.thrown_away_with(store, stream).discard()
            Tasks.thrown_away_with(store.db, stream).discard()
            if stream.partition("/")[0] in {each.id for each in store.changes.all(*OPEN)}:
                return  # The owner has just taken it up again.
            if is_proposal:
                signed.erase(stream, lambda kind, _: kind not in _READ_BY_PRIORS, "retention")
            else:
                signed.prune(stream)

    idle, needed = idle_owners(store, since), _newest_practice(store)
    spared = select(events.c.id).where(
        events.c.stream == streams.c.id, events.c.kind.in_(["run_planned", "content_erased"])
    )
    query = select(streams.c.id).where(
        streams.c.scope != "live", streams.c.id.contains("/"), ~spared.exists()
    )
    for stream in [row.id for row in _rows(store, query.where(streams.c.head_seq > 0))]:
        if stream.partition("/")[0] in idle and stream not in needed:
            size = (
                select(func.sum(func.length(payloads.c.body))).join(events).where(events.c.stream == stream)
            )
            if is_proposal := stream.endswith("/proposal"):
                size = size.where(events.c.kind.not_in(_READ_BY_PRIORS))
            yield Removable(int(store.db.value(size) or 0), partial(prune, stream, is_proposal))


def _newest_practice(store: Store) -> set[str]:
    """The incumbent's newest pass and fail of each practice case, however old: weaknesses and training read them."""
    newest: dict[tuple[str, bool], str] = {}
    query = (
        select(episodes.c.body)
        .where(episodes.c.version == store.incumbent())
        .order_by(episodes.c.finished_at)
    )
    for row in store.db.rows(query):
        episode = Episode.model_validate_json(row.body)
        if store.record.scope_of(episode.stream) == "practice":
            newest[episode.case, episode.passed] = episode.stream
    return set(newest.values())


def adapters(store: Store, since: datetime, written_to: Path) -> Iterator[Removable]:
    """The adapters that no adopted version names, nor any change that is open or could still be adopted."""
    stored = weights.Adapters(store.artifacts)

    def unneeded() -> dict[str, weights.Adapter]:
        found = {key: adapter for key in stored.ids() if (adapter := stored.get(key))}
        if not found:
            return {}
        alive = store.changes.all(*OPEN, *UNDECIDED)
        trees = [
            store.changes.proposal(each)[1].files for each in alive if each.proposal and not each.own_source
        ]
        wanted = [row.id for row in store.db.rows(select(versions.c.id).where(versions.c.was_adopted))]
        trees += [
            store.versions.tree(each) for each in (*wanted, *(each.candidate for each in alive)) if each
        ]
        named, training = {weights.named(tree) for tree in trees}, {each.id for each in alive}
        kept = {
            each.tensors
            for key, each in found.items()
            if key in named or each.change in training or each.trained_at >= since
        }
        return {key: each for key, each in found.items() if each.tensors not in kept}

    def remove(key: str) -> None:
        with store.db.transaction():
            if (adapter := unneeded().get(key)) is None:
                return
            store.artifacts.remove(key)
            store.artifacts.remove(adapter.tensors)
        for folder in written_to.glob(f"*{key}"):
            remove_tree(folder)

    for key, adapter in unneeded().items():
        yield Removable(adapter.bytes, partial(remove, key))


def sent_texts(store: Store, since: datetime) -> Iterator[Removable]:
    """Old texts in the outbox. The rows stay, so that nothing is sent twice and a reaction still finds its turn."""

    def remove(number: int) -> None:
        with store.db.transaction():
            store.db.execute(update(deliveries).where(deliveries.c.number == number).values(text=""))
            store.db.execute(
                update(delivery_parts).where(delivery_parts.c.delivery == number).values(text="")
            )

    old = select(deliveries.c.number, func.length(deliveries.c.text).label("size")).where(
        deliveries.c.state != "waiting", deliveries.c.queued_at < since.timestamp(), deliveries.c.text != ""
    )
    for row in store.db.rows(old):
        yield Removable(2 * row.size, partial(remove, row.number))


def unused_artifacts(store: Store, now: datetime, *, note: bool) -> Iterator[Removable]:
    """Artifacts whose digest is nowhere in the database. With `note`, newly found ones start their `UNUSED_FOR`."""
    documents = Documents(store.db, None, collections.UNUSED_ARTIFACTS, _Unused)

    def remove(key: str, noted: _Unused) -> None:
        with store.db.transaction():
            if documents.get(key) == noted:  # Otherwise it was put again.
                store.artifacts.remove(key)

    before, unused = documents.all(), _unused(store)
    for key in before.keys() - unused.keys() if note else ():
        store.db.execute(
            delete(shelves).where(shelves.c.shelf == collections.UNUSED_ARTIFACTS.name, shelves.c.name == key)
        )
    for key, size in unused.items():
        if key not in before and note:
            documents.put(key, _Unused(since=now))
        elif key in before and now - before[key].since >= UNUSED_FOR:
            yield Removable(size, partial(remove, key, before[key]))


def _unused(store: Store) -> dict[str, int]:
    """The sizes of unreferenced artifacts. Every table is searched, so a new kind of reference needs no code here."""
    with store.db.transaction(write=False):
        sizes = select(artifacts.c.digest, func.length(artifacts.c.content).label("size"))
        unused, used = {row.digest: row.size for row in store.db.rows(sizes)}, list[str]()

        def note(content: bytes | str) -> None:
            for key in map(bytes.decode, _HEX.findall(stored_bytes(content))):
                if unused.pop(key, _LARGEST_INDEX_BYTES) < _LARGEST_INDEX_BYTES:
                    used.append(key)

        # The payloads last: they are most of the database, and are not read once all is accounted for.
        for table in sorted(metadata.tables.values(), key=lambda each: each is payloads):
            if table.name not in _HOLD_NO_DIGESTS:
                query = (
                    select(table).where(shelves.c.shelf != collections.UNUSED_ARTIFACTS.name)
                    if table is shelves
                    else select(table)
                )
                for row in _rows(store, query) if unused else ():
                    for value in row:
                        note(value if isinstance(value, bytes | str) else str(value))
                    if not unused:
                        break
        while used and unused:  # One artifact may name another, as an adapter does its tensors.
            note(store.db.value(select(artifacts.c.content).where(artifacts.c.digest == used.pop())))
    return unused


def _rows(store: Store, query: Select[Any]) -> Iterator[Any]:
    """Yield the query's rows a page at a time, in the order of the first table's key."""
    key = list(query.selected_columns[0].table.primary_key)
    query = query.order_by(*key).limit(200)
    page = store.db.rows(query)
    while page:
        yield from page
        page = store.db.rows(query.where(tuple_(*key) > tuple(page[-1]._mapping[each] for each in key)))
