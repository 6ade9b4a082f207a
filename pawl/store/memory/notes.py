"""The agent's memory: short versioned notes, kept separately for each person and written one at a time."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, Protocol

from sqlalchemy import ColumnElement, bindparam, delete, func, insert, select, update

from pawl.base.encoding import digest
from pawl.base.errors import BadInput
from pawl.store.access.scrubbing import Hidden
from pawl.store.access.vault import Vault
from pawl.store.conversations.lineage import Lineage
from pawl.store.conversations.notices import Notices
from pawl.store.conversations.people import OWNER
from pawl.store.db.database import Database
from pawl.store.db.fulltext import TextIndex, find_among
from pawl.store.db.schema.memory import notes
from pawl.store.evals.pinned import PinnedCases, Said
from pawl.store.memory import wordings
from pawl.store.memory.rules import Rule, Rules
from pawl.store.record.chain import Record
from pawl.store.record.events.memory import Lesson, Note, NoteWritten, Origin

STREAM = "memory"
MAX_NOTE_CHARS = 1000
MAX_NOTES = 10_000
MAX_GUEST_NOTES = 200
_COPY = "copy:"
_NEAR = 20
_LESSONS = select(notes.c.body).where(
    notes.c.holder == bindparam("holder"), notes.c.lesson_tool.is_not(None), notes.c.in_force
)
_ANY = select(notes.c.holder).where(notes.c.holder == bindparam("holder"))


def now() -> datetime:
    return datetime.now(UTC)


def handle(note: Note) -> str:
    """The id of one version of a note, such as `3v2`. Giving it back in an edit says which version was read."""
    return str(note.id) if note.version == 1 else f"{note.id}v{note.version}"


class Holder(Protocol):
    """The parts of a `Store` that notes use. The store itself imports this module."""

    db: Database
    record: Record
    vault: Vault
    notices: Notices
    rules: Rules
    pinned_cases: PinnedCases


def people(store: Holder) -> list[str]:
    holders = select(notes.c.holder).where(~notes.c.holder.startswith(_COPY)).distinct()
    return sorted(row.holder for row in store.db.rows(holders))


def scrub(store: Holder, hidden: Hidden) -> None:
    """Remove secrets from everyone's notes, and from every test's."""
    for row in store.db.rows(select(notes.c.holder).distinct()):
        Memory(store, row.holder).scrub(hidden)


def drop_copies(store: Holder, turns: Collection[str]) -> None:
    """Delete the notes that these turns wrote from every test's memory."""
    for row in store.db.rows(select(notes).where(notes.c.holder.startswith(_COPY))):
        if Note.model_validate_json(row.body).origin.turn in turns:
            store.db.execute(delete(notes).where(notes.c.number == row.number))


def index_words(store: Holder) -> None:
    """Fill an empty full-text index, for notes that were copied from another database."""
    index = TextIndex(store.db, "note_words")
    for holder in people(store):
        for row in store.db.rows(select(notes).where(notes.c.holder == holder, notes.c.in_force)):
            index.add(row.number, holder, Note.model_validate_json(row.body).text)


def forget_twins(store: Holder, rule: Rule) -> None:
    """Forget the notes that repeat a rule which the owner took back. One message can make both a rule and a note."""
    for note in (memory := Memory(store)).search(rule.text, _NEAR) if rule.source else ():
        if _are_twins(note, rule):
            memory._write(note, None, text="", state="forgotten", origin=Origin(), lesson=None)
            store.notices.tell(
                f"Note {note.id} said the same as rule {rule.id}, so it was forgotten with it."
            )


def _are_twins(note: Note, rule: Rule) -> bool:
    same_message = rule.source is not None and rule.source.turn == note.origin.turn
    return same_message and wordings.says_the_same(note.text, rule.text)


@dataclass(frozen=True)
class Memory:
    """One person's notes. A write with a `key` that has been used already returns what it wrote then."""

    store: Holder
    holder: str = OWNER.person

    @classmethod
    def thrown_away_with(cls, store: Holder, stream: str) -> "Memory":
        """The temporary memory of a stream that is not live. It starts empty, and nothing live ever reads it."""
        return cls(store, _COPY + stream)

    def add(self, text: str, origin: Origin, lesson: Lesson | None = None, key: str | None = None) -> Note:
        """Add a note. The same text again makes no second one, and renews a lesson only with new evidence."""
        text = self._checked(text)
        with self.store.db.transaction():
            self._expire()
            if done := self._done(key):
                return done
            if same := self._where(notes.c.text_digest == _fold(text), notes.c.in_force):
                [note] = same[:1]
                if note.lesson and (origin.turn is None or (lesson and lesson.event != note.lesson.event)):
                    return self._write(note, key, origin=origin, lesson=lesson)
                return note
            most = MAX_GUEST_NOTES if origin.sender.is_guest else MAX_NOTES
            if self.store.db.value(select(func.count()).where(self._mine, notes.c.in_force)) >= most:
                raise BadInput(f"The memory holds its limit of {most:,} notes. Forget or merge some first.")
            last = self.store.db.value(select(func.max(notes.c.id)).where(self._mine)) or 0
            first = Note(id=last + 1, version=0, text=text, origin=origin, written_at=now(), lesson=lesson)
            self.store.db.execute(insert(notes).values(self._row(first, key)))
            return self._write(first, key)

    def edit(
        self,
        note_id: int,
        version: int | None,
        text: str,
        origin: Origin,
        lesson: Lesson | None = None,
        key: str | None = None,
    ) -> Note:
        """Reword a note if it is still at `version`. Only the owner's direct edit makes a lesson a lasting note."""
        text = self._checked(text)
        with self.store.db.transaction():
            if done := self._done(key):
                return done
            note = self._unchanged(note_id, version, origin)
            if lesson and not note.lesson:
                raise BadInput("That is about a failure, so it would expire. Save it as a note of its own.")
            if origin.turn is None:
                return self._write(note, key, text=text, origin=origin, lesson=None, state="kept")
            return self._write(note, key, text=text, origin=origin, lesson=lesson or note.lesson)

    def forget(self, note_id: int, version: int | None, origin: Origin, key: str | None = None) -> Note:
        with self.store.db.transaction():
            return self._done(key) or self._write(
                self._unchanged(note_id, version, origin),
                key,
                text="",
                state="forgotten",
                origin=origin,
                lesson=None,
            )

    def retire(self, disproved: Callable[[Lesson], bool]) -> None:
        """Take the lessons that `disproved` picks out of force. The owner can still list them."""

        def due() -> list[Note]:
            rows = self.store.db.rows(_LESSONS, holder=self.holder)
            found = (Note.model_validate_json(row.body) for row in rows)
            return [note for note in found if note.lesson and disproved(note.lesson)]

        if due():  # Seldom, and only then is the write lock needed.
            with self.store.db.transaction():
                for note in due():
                    self._write(note, None, state="retired")

    def newest(self, limit: int | None = None, skip: int = 0, *, retired: bool = False) -> list[Note]:
        self._expire()
        query = select(notes.c.body).where(self._mine, *([] if retired else [notes.c.in_force]))
        rows = self.store.db.rows(query.order_by(notes.c.id.desc()).limit(limit).offset(skip))
        return [note for row in rows if (note := Note.model_validate_json(row.body)).state != "forgotten"]

    def search(self, query: str, limit: int, skip: int = 0) -> list[Note]:
        """The notes that share a word with `query`, the best first."""
        if self._is_copy:
            kept = self.newest()[::-1]
            return [kept[at] for at in find_among([note.text for note in kept], query, "any", limit, skip)]
        self._expire()
        if not (found := self._index.find(query, "any", self.holder, limit, skip)):
            return []
        rows = self.store.db.rows(
            select(notes.c.number, notes.c.holder, notes.c.body).where(notes.c.number.in_(found))
        )
        bodies = {row.number: row.body for row in rows if row.holder == self.holder}
        return [Note.model_validate_json(bodies[number]) for number in found if number in bodies]

    def put_back(self, note_id: int, earlier: Note | None) -> None:
        """For an erasure: restore the note to an earlier version, or with None forget it."""
        kept = {"text": "", "state": "forgotten", "origin": Origin(), "lesson": None}
        if earlier:
            kept = {name: getattr(earlier, name) for name in kept}
        if note := self.get(note_id):
            self._write(note, None, **kept)

    def scrub(self, hidden: Hidden) -> None:
        """Remove secrets from the notes, including those that were set after a note was written."""
        with self.store.db.transaction():
            for note in self._where():
                if (clean := hidden.scrub_data(note)) != note:
                    self._keep(clean, None)

    def fill_from(self, source: "Memory", before: datetime) -> None:
        assert self._is_copy
        if rows := [self._row(note, None) for note in source.newest() if note.written_at < before]:
            with self.store.db.transaction() as connection:
                connection.execute(insert(notes), rows)

    def discard(self) -> None:
        assert self._is_copy
        # Most have none, and need not wait for the write lock.
        if self.store.db.row(_ANY, holder=self.holder):
            self.store.db.execute(delete(notes).where(self._mine))

    @property
    def _is_copy(self) -> bool:
        return self.holder.startswith(_COPY)

    @property
    def _mine(self) -> ColumnElement[bool]:
        return notes.c.holder == self.holder

    @property
    def _index(self) -> TextIndex:
        return TextIndex(self.store.db, "note_words")

    def _expire(self) -> None:
        self.retire(lambda lesson: lesson.expires_at <= now())

    def _checked(self, text: str) -> str:
        if not 0 < len(text := text.strip()) <= MAX_NOTE_CHARS:
            raise BadInput(
                f"A note has 1 to {MAX_NOTE_CHARS:,} characters, and this has {len(text):,}. Give one fact a note."
            )
        return self.store.vault.scrub(text)

    def _where(self, *conditions: ColumnElement[bool]) -> list[Note]:
        rows = self.store.db.rows(select(notes.c.body).where(self._mine, *conditions))
        return [Note.model_validate_json(row.body) for row in rows]

    def _done(self, key: str | None) -> Note | None:
        return next(iter(self._where(notes.c.key == key)), None) if key else None

    def get(self, note_id: int) -> Note | None:
        """The note with this id, in any state."""
        return next(iter(self._where(notes.c.id == note_id)), None) if 0 < note_id < 2**31 else None

    def twins(self, note: Note) -> list[Rule]:
        """The rules in force that came from the same message as `note`, and say the same."""
        is_owners = self.holder == OWNER.person
        return [each for each in self.store.rules.in_force() if is_owners and _are_twins(note, each)]

    def has(self, note_id: int) -> bool:
        return (note := self.get(note_id)) is not None and note.state != "forgotten"

    def _unchanged(self, note_id: int, version: int | None, origin: Origin) -> Note:
        gone = ("forgotten",) if origin.turn is None else ("forgotten", "retired")
        if (note := self.get(note_id)) is None or note.state in gone:
            raise BadInput(f"There is no note {note_id}. List the notes again to see their ids.")
        if version not in (None, note.version):
            raise BadInput(
                f"Note {note_id} has changed since it was read, so nothing was written. "
                f"Work from what it says now, and try again: [{handle(note)}] {note.text}"
            )
        if note.origin.sender.verified and not (origin.sender.verified or origin.sender.is_guest):
            raise BadInput(
                "Anyone could have sent this message, so it cannot change that note. Add a new one."
            )
        return note

    def _write(self, old: Note, key: str | None, **changes: Any) -> Note:
        note = old.model_copy(update={**changes, "version": old.version + 1, "written_at": now()})
        self._keep(note, key)
        if not self._is_copy:
            self.store.record.publish(STREAM, NoteWritten(person=self.holder, note=note))
            if wordings.plain(old.text) not in wordings.plain(note.text):
                self._take_out_of_rules(old, note)
                if self.holder == OWNER.person:
                    self.store.pinned_cases.withdraw(self._wordings_up_to(old), kept=note.text)
        return note

    def _wordings_up_to(self, note: Note) -> Iterator[Said]:
        """This version of a note and the earlier ones: a case may quote it as it was before it was extended."""
        yield Said(note.text, note.origin.turn, note.written_at)
        pages = Lineage(self.store.record, STREAM).pages(["note_written"], 200) if note.version > 1 else ()
        for written in (event.payload for page in pages for event in page):
            if isinstance(written, NoteWritten) and (written.person, written.note.id) == (
                self.holder,
                note.id,
            ):
                if (earlier := written.note).version < note.version:
                    yield Said(earlier.text, earlier.origin.turn, earlier.written_at)
                if earlier.version == 1:
                    return

    def _take_out_of_rules(self, old: Note, new: Note) -> None:
        """Drop a note's old text from the rules, which every request holds. Only an owner's edit removes a rule."""
        rules, lost = self.store.rules, wordings.values(old.text) - wordings.values(new.text)
        if self.holder == OWNER.person:
            rules.drop_context(
                lambda text: wordings.masked(text, [wordings.plain(old.text)], lost, set()) != text
            )
        for rule in self.twins(old) if new.origin.turn is None else ():
            rules.remove(rule.id)
            self.store.notices.tell(
                f"Rule {rule.id} said what note {old.id} said, so it was removed with it."
            )

    def _keep(self, note: Note, key: str | None) -> None:
        number = self.store.db.value(select(notes.c.number).where(self._mine, notes.c.id == note.id))
        self.store.db.execute(update(notes).where(notes.c.number == number).values(self._row(note, key)))
        if not self._is_copy:
            self._index.remove(number)
            if note.state == "kept":
                self._index.add(number, self.holder, note.text)

    def _row(self, note: Note, key: str | None) -> dict[str, Any]:
        return {
            "holder": self.holder,
            "id": note.id,
            "in_force": note.state == "kept",
            "text_digest": _fold(note.text),
            "lesson_tool": note.lesson.tool if note.lesson and note.state == "kept" else None,
            "key": key,
            "body": note.model_dump_json(),
        }


def _fold(text: str) -> str:
    return digest(" ".join(text.casefold().split()).encode())
