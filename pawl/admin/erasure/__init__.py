"""`pawl erase`: deletes a conversation's content and Pawl's copies of it, while the hash chain still verifies."""

import functools
import json
import re
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from sqlalchemy import Row, delete, select, update
from sqlalchemy.exc import OperationalError

from evals.cases import suites
from evals.cases.clones import note_erased
from evals.cases.written import families
from pawl.admin.erasure import copies, harness, names, quotations, relatives, remains
from pawl.admin.erasure.files import empty_logs, erase_files
from pawl.admin.erasure.trail import Trail, follow
from pawl.base.errors import NotReady
from pawl.store.changes.change import Change
from pawl.store.changes.complaints import CaseRequest, Complaints
from pawl.store.changes.initiative.campaigns import Campaign
from pawl.store.changes.states import OPEN
from pawl.store.changes.weaknesses import Weakness
from pawl.store.channels.arrivals import Admitted
from pawl.store.conversations import notices
from pawl.store.conversations.history_index import named
from pawl.store.conversations.turns import conversation_stream
from pawl.store.db import collections, documents
from pawl.store.db.documents import Documents
from pawl.store.db.schema import cases, episodes, suite_cases
from pawl.store.db.schema import shelves as shelved
from pawl.store.db.schema.channels import arrivals, deliveries, delivery_parts
from pawl.store.memory import rules
from pawl.store.memory.notes import STREAM, Memory, drop_copies
from pawl.store.record.chain import ERASED
from pawl.store.record.erasing import Eraser
from pawl.store.record.events.memory import NoteWritten
from pawl.store.record.signing import Signer
from pawl.store.schedules.tasks import Tasks, task_stream
from pawl.store.store import Store
from pawl.store.versions.stored_trees import files_apart

SETTLE_SECONDS = 1.5
"""The wait for a stopped turn to end. A round checks for a stop four times a second, then kills its sandbox."""
_WHY = "The owner erased the conversation that it came from."
_QUOTED = "Its files quoted a conversation that the owner erased, and have lost those words."
_TAKEN_BACK = "Its worked examples quoted a note or a rule that was taken back."
_WORDY_FIELDS = {"goal", "weakness", "reason", "contestants", "installation"}
_RULE_NUMBER = re.compile(r"(?:^|\b(?:rule|confirm) )(\d{1,9})\b", re.MULTILINE)
"""Finds rule numbers. Wherever Pawl quotes a rule, it gives its number in one of these ways."""


@dataclass(frozen=True)
class Erasure:
    trail: Trail
    events: int
    stopped: list[str]
    """The turns, changes and requests for cases that were under way."""
    compacted: bool
    """Whether the database's files were rewritten, so that no free space in them holds any of it."""
    stays: remains.Remains
    relatives: list[relatives.Reached]


def check(trail: Trail) -> None:
    if trail.busy:
        change = min(trail.busy)
        raise NotReady(
            f"{change} is at work on something made from this conversation, so nothing was erased. "
            f"Wait for its verdict, or run `pawl cancel {change}`."
        )


def erase(store: Store, conversation: str, *, keep_forks: bool = False) -> Erasure:
    """Erase a conversation; the record's part is one transaction. Repeating is harmless, and compacts again."""
    store.check_owner(store.home.read_owner_token())
    eraser = Eraser(store)
    check(trail := follow(store, conversation, keep_forks=keep_forks))
    if stopped := _stop(store, trail):
        time.sleep(SETTLE_SECONDS)
        trail = follow(store, conversation, keep_forks=keep_forks)
    # Stored first, as what they are known from is about to go.
    left = remains.keep(store, conversation, remains.find(store, trail))
    taken = relatives.keep(store, trail, left)
    count = erase_files(store, eraser, trail)
    empty_logs(store, trail)
    with store.db.transaction():
        check(trail := follow(store, conversation, keep_forks=keep_forks))
        stopped += _stop(store, trail)
        count += _erase_stored(store, eraser, trail)
    compacted = _finish(store, trail)
    reached = relatives.reach(store, conversation, taken, _erase_at_relative)
    return Erasure(trail, count, stopped, compacted, _stays(store, left, reached), reached)


def erase_withdrawn_examples(store: Store) -> None:
    """Take out of the harness the worked examples whose cases went with a forgotten note or a rule."""
    cases, eraser = list(store.pinned_cases.withdrawn.all()), Eraser(store)
    with store.db.transaction():
        asked = [case.input for _, case in suites.load_many(store, cases)]
        if copied := quotations.find(store, asked)[0]:
            harness.redact(store, eraser, functools.partial(quotations.without, copied), _TAKEN_BACK)
        for case in cases:
            store.pinned_cases.withdrawn.remove(case)
    if copied:
        harness.tidy(store)


def foresee(store: Store, trail: Trail) -> tuple[remains.Remains, list[relatives.Reached]]:
    """Preview an erasure: what would stay, and what would go at each relative."""
    name = trail.conversations[0]
    left = remains.with_earlier(store, name, remains.find(store, trail))
    reached = relatives.reach(store, name, relatives.taken_from(store, trail, left), None)
    return _stays(store, left, reached), reached


def _stays(store: Store, left: list[remains.Thing], reached: list[relatives.Reached]) -> remains.Remains:
    return remains.Remains.of(
        [*remains.listed(store, left), *(row for each in reached for row in each.stays)]
    )


def _erase_at_relative(store: Store, find: Callable[[], Trail]) -> None:
    eraser = Eraser(store)
    with store.db.transaction():
        check(trail := find())
        _stop(store, trail)
        _erase_stored(store, eraser, trail)
    if not _finish(store, trail):
        raise NotReady("Its database's free space may still hold some of it. Make room for a copy.")


def _erase_stored(store: Store, eraser: Eraser, trail: Trail) -> int:
    """Erase the trail from the database, in the caller's transaction. Returns how many events lost their content."""
    _erase_held(store, trail)
    count = erase_notes(store, eraser, trail)
    count += _erase_streams(store, eraser, trail) + _erase_changes(store, eraser, trail)
    store.rules.erase(trail.turns, trail.rules)
    _erase_cases(store, eraser, trail)
    _erase_deliveries(store, trail)
    _erase_documents(store, trail)
    store.failures.clear()
    _erase_artifacts(store, trail)
    copies.withdraw_adapters(store, trail.adapters)
    if trail.harness:
        harness.redact(store, eraser, trail.without_copies, _QUOTED)
    names.replace(store, eraser, trail)
    return count


def _finish(store: Store, trail: Trail) -> bool:
    """Sign the record, drop the copies on disk and compact the database. Returns whether it was compacted."""
    Signer(store).sign()
    harness.tidy(store)
    open_ = {each.id for each in store.changes.all(*OPEN)}
    for owner in {stream.partition("/")[0] for stream in trail.replays} - open_:
        store.workspaces.discard(owner)
    try:
        return store.db.compact()
    except OperationalError:  # No room for the copy, or the lock was not to be had.
        return False


def _stop(store: Store, trail: Trail) -> list[str]:
    stopped = []
    with store.db.transaction():
        for name in trail.conversations:
            while turn := store.turns.stop(name):
                stopped.append(turn)
        for change in trail.changes:
            if change.state in OPEN:
                stopped.append(store.changes.conclude(change.id, "cancelled", _WHY).id)
        for request in trail.requests:
            if request.state == "writing":
                stopped.append(Complaints(store).advance(request.id, _WHY, state="unwritable").id)
    return stopped


def _erase_held(store: Store, trail: Trail) -> None:
    """Drop the conversation's messages that still wait for a channel's adapter."""
    for row in store.db.rows(select(arrivals).where(arrivals.c.outcome == "held")):
        if (held := Admitted.model_validate_json(row.held)).conversation in trail.conversations:
            trail.artifacts.update(key for _, key in held.files)
            this = arrivals.c.number == row.number
            store.db.execute(update(arrivals).where(this).values(outcome="dropped", held=None))


def _erase_streams(store: Store, eraser: Eraser, trail: Trail) -> int:
    count = 0
    for stream in (*map(conversation_stream, trail.conversations), *trail.replays):
        outputs = (each.payload for each in store.record.latest(stream, ["tool_finished"], 2**31))
        trail.artifacts.update(filter(None, (getattr(each, "full_output", None) for each in outputs)))
        with_files = store.record.latest(stream, ["message_received", "media_read", "file_sent"], 2**31)
        trail.artifacts.update(key for each in with_files for _, key in named(each.payload))
        store.history.forget(stream)
        Memory.thrown_away_with(store, stream).discard()
        Tasks.thrown_away_with(store.db, stream).discard()
        count += eraser.erase(stream)
    for name in trail.kept_forks:
        count += eraser.erase(conversation_stream(name), lambda kind, _: kind == "compacted")

    def is_notice_of_it(kind: str, body: str) -> bool:
        if kind == "task_reported" and json.loads(body)["task"] in trail.conversations:
            return True
        return trail.shows_in(body)

    # One that was relayed to a chat has its id in the delivery's key.
    told = store.record.read(notices.STREAM)
    trail.ids |= {each.id for each in told if trail.shows_in(each.payload.model_dump_json())}
    count += eraser.erase(notices.STREAM, is_notice_of_it)
    count += eraser.erase(documents.STREAM, lambda _, body: trail.shows_in(body))
    for name in {*trail.conversations, *trail.tasks}:  # A task's turns are in a conversation of its name.
        count += eraser.erase(task_stream(name), lambda kind, _: kind in ("task_scheduled", "task_ended"))
        if store.tasks.find(name):
            store.tasks.update(name, last_report="")
    return count


def _erase_changes(store: Store, eraser: Eraser, trail: Trail) -> int:
    """Erase the conversation's text from changes. Their results stay."""

    def has_words(kind: str, body: str) -> bool:
        if kind == "change_advanced":
            return not _WORDY_FIELDS.isdisjoint(json.loads(body)["fields"])
        return kind in ("change_requested", "rollback_requested")

    own, count = {each.id for each in trail.changes}, 0
    for change in store.changes.all():
        fields: dict[str, Any] = {}
        if change.id in own:
            fields = _without_words(change, trail)
            count += eraser.erase(change.id, has_words)
            copies.reword_export(store, change, lambda _: ERASED)
        else:
            fields = {"reason": ERASED} if trail.is_quoted_in(change.reason) else {}
            count += eraser.erase(change.id, lambda _, body: trail.is_quoted_in(body)) if trail.quotes else 0
        if change.shadow and any(each.turn in trail.turns for each in change.shadow.turns):
            turns = [
                each.model_copy(
                    update={
                        "request": ERASED,
                        "incumbent": each.incumbent.model_copy(update={"text": ERASED}),
                        "candidate": each.candidate.model_copy(update={"text": ERASED}),
                    }
                )
                if each.turn in trail.turns
                else each
                for each in change.shadow.turns
            ]
            fields["shadow"] = change.shadow.model_copy(update={"turns": turns})
        evidence = fields.get("evidence", change.evidence)
        if evidence and any(each.example in trail.cases for each in evidence.families):
            families = [
                each.model_copy(update={"name": ERASED}) if each.example in trail.cases else each
                for each in evidence.families
            ]
            fields["evidence"] = evidence.model_copy(update={"families": families})
        if fields:
            store.changes.redact(change.id, **fields)
        for watch in store.watches.of(change.id) if fields else ():
            if trail.is_quoted_in(watch.why or ""):
                store.watches.update(watch, why=ERASED)
    return count


def _without_words(change: Change, trail: Trail) -> dict[str, Any]:
    trail.proposals.update(filter(None, (each.tree for each in change.contestants)))
    fields: dict[str, Any] = {
        "goal": ERASED,
        "reason": _WHY if change.state == "cancelled" else ERASED,
        "weakness": _blank(change.weakness),
        "contestants": [],
    }
    if change.evidence:  # The auditor's may quote the goal.
        fields["evidence"] = change.evidence.model_copy(update={"notes": []})
    if change.installation:
        fields["installation"] = change.installation.model_copy(update={"examples": [], "results": []})
    if change.proposal and not (change.candidate or change.own_source):
        trail.proposals.add(change.proposal)
        fields["proposal"] = None
    return fields


def _blank(weakness: Weakness | None) -> Weakness | None:
    """The weakness without its text. Its id and evidence stay, so that it is not tried again."""
    return weakness and weakness.model_copy(update={"summary": ERASED, "goal": ERASED})


def _erase_cases(store: Store, eraser: Eraser, trail: Trail) -> None:
    if trail.cases:
        blank = {"reply": ERASED, "failure": ERASED}
        copies.reword_plans(store, eraser, lambda kept: kept | blank if kept["case"] in trail.cases else kept)
    note_erased(store, {case.facts for _, case in suites.load_many(store, list(trail.cases))})
    for case in trail.cases:
        for column in (suite_cases.c.case_id, episodes.c.case_id, cases.c.id):
            store.db.execute(delete(column.table).where(column == case))
    for family in trail.families:
        if left := [case for case in family.cases if case not in trail.cases]:
            families(store).put(family.id, family.model_copy(update={"cases": left}))
        else:
            families(store).remove(family.id)
    documents = Documents(store.db, None, collections.CASE_REQUESTS, CaseRequest)
    for name, request in documents.all().items():
        if name in trail.ids or trail.concerns(request.weakness):
            documents.put(
                name, request.model_copy(update={"weakness": _blank(request.weakness), "reason": _WHY})
            )


def _erase_deliveries(store: Store, trail: Trail) -> None:
    """Erase the outbox's copies of the text. The rows stay, so that nothing is queued a second time."""
    last, query = 0, select(deliveries).order_by(deliveries.c.number).limit(500)
    while page := store.db.rows(query.where(deliveries.c.number > last)):
        for row in page:
            if row.text != ERASED and _is_a_copy(row, trail):
                state = "failed" if row.state == "waiting" else row.state
                this = update(deliveries).where(deliveries.c.number == row.number)
                store.db.execute(this.values(text=ERASED, detail="", buttons={}, state=state, turn=None))
                store.db.execute(delete(delivery_parts).where(delivery_parts.c.delivery == row.number))
        last = page[-1].number


def _is_a_copy(delivery: Row[Any], trail: Trail) -> bool:
    """Whether a delivery is to be erased. Another conversation's reply or call is not, whatever it mentions."""
    if delivery.key.startswith(rules.DELIVERY) and any(
        int(number) in trail.rules for number in _RULE_NUMBER.findall(delivery.text)
    ):
        return True
    if delivery.turn:
        return delivery.turn in trail.turns
    is_a_call = delivery.key.startswith("action:")
    return trail.shows_in(delivery.key if is_a_call else f"{delivery.key} {delivery.text}")


def _erase_documents(store: Store, trail: Trail) -> None:
    going = trail.ids | {conversation_stream(name) for name in trail.conversations}
    how = {each.name: each.erased for each in collections.ALL if each.erased}
    for row in store.db.rows(select(shelved).where(shelved.c.shelf.in_(list(how)))):
        if row.name in going or (how[row.shelf] == "by_content" and trail.shows_in(row.body)):
            store.db.execute(delete(shelved).where(shelved.c.shelf == row.shelf, shelved.c.name == row.name))
    for attempt in store.campaigns.attempts():
        if trail.shows_in(attempt.model_dump_json()):
            store.campaigns.keep(attempt, summary=ERASED, detail=attempt.detail and ERASED)
    campaigns = Documents(store.db, None, collections.CAMPAIGNS, Campaign)
    for name, campaign in campaigns.all().items():
        if trail.shows_in(campaign.doing):
            campaigns.put(name, campaign.model_copy(update={"doing": ERASED}))


def _erase_artifacts(store: Store, trail: Trail) -> None:
    """Delete the trail's artifacts. Equal content is stored once, so one that something else also uses stays."""
    held = [row.held for row in store.db.rows(select(arrivals.c.held).where(arrivals.c.outcome == "held"))]
    others = " ".join([*held, *(each.model_dump_json() for each in store.changes.all())])
    trees = harness.stored_trees(store)
    going = {
        key
        for key in trail.artifacts | trail.proposals
        if not (key in trees or key in others or store.history.holds(key))
    }
    if apart := files_apart(store.artifacts, going & trail.proposals):
        going |= apart - files_apart(store.artifacts, trees)
    for key in going:
        store.artifacts.remove(key)


def erase_notes(store: Store, eraser: Eraser, trail: Trail) -> int:
    """Erase every note version that the conversation wrote. A note that it only reworded gets its old text back."""
    if not trail.notes:
        return 0
    count = eraser.erase(STREAM, lambda _, body: json.loads(body)["note"]["origin"]["turn"] in trail.turns)
    written = (each.payload for each in store.record.read(STREAM))
    earlier = {(each.person, each.note.id): each.note for each in written if isinstance(each, NoteWritten)}
    for person, number in {(each.person, each.note.id) for each in trail.notes}:
        notes = Memory(store, person)
        if (note := notes.get(number)) and note.origin.turn in trail.turns:
            notes.put_back(number, None if note.state == "forgotten" else earlier.get((person, number)))
    drop_copies(store, trail.turns)
    return count
