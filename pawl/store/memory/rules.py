"""The owner's standing instructions and facts, in their own words. They are data: no rollback touches them.

Each change makes a revision of the whole set. A turn or a trial is pinned to one, so its prompt cannot move under it.
"""

from collections.abc import Callable, Collection, Sequence
from datetime import UTC, datetime
from typing import Any

from pydantic import AwareDatetime, BaseModel, Field

from pawl.base.encoding import canonical, digest
from pawl.base.errors import BadInput
from pawl.base.wording import excerpt, with_full_stop
from pawl.store.db import collections
from pawl.store.db.database import Database
from pawl.store.db.documents import Documents
from pawl.store.memory.unheard import Unheard
from pawl.store.memory.wordings import plain
from pawl.store.record.chain import Record
from pawl.store.record.events.memory import RuleChanged, RuleState

STREAM = "rules"
MAX_RULE_CHARS = 1000
MAX_RULES = 500
MAX_OFFERED = 20
"""Beyond these, the oldest offer lapses."""
MAX_REQUEST_CHARS = 300
MAX_EXAMPLE_CHARS = 600
WHERE_IDS_ARE = "`pawl rule list` shows them, as does /rules in a chat."
DELIVERY = "rule:"
"""The prefix of the outbox key of a message that quotes rules."""
_WORDS = ("text", "request", "example", "english")


class Source(BaseModel, frozen=True):
    """Where the owner said a rule."""

    conversation: str
    turn: str = Field(description="The message's own turn, or the one that was rated.")
    rated: bool = False


class Rule(BaseModel, frozen=True):
    id: int
    text: str
    state: RuleState = "kept"
    said_at: AwareDatetime
    source: Source | None = Field(default=None, description="None if the owner added it by hand.")
    request: str = Field(default="", description="The owner's request that it was about.")
    example: str = Field(default="", description="A reply to that request which the owner let stand.")
    english: str = Field(default="", description="A translation, which only a small model is shown.")
    everywhere: bool = Field(default=True, description="False if the reader took it to be on one subject.")
    replaced_by: int | None = None
    untold: bool = Field(default=False, exclude=True, description="The owner has yet to be told of it.")
    revision: int = Field(default=0, description="The one that this form of the rule began with.")


class _Untold(BaseModel, frozen=True):
    rule: int


class Rules:
    def __init__(
        self, database: Database, record: Record, unheard: Unheard, scrub: Callable[[str], str]
    ) -> None:
        self._db, self._record, self._unheard, self._scrub = database, record, unheard, scrub
        self._documents = Documents(database, None, collections.RULES, Rule)
        # Apart, so that the forms change only with a revision, and news is looked for without reading them.
        self._untold = Documents(database, None, collections.UNTOLD_RULES, _Untold)
        self._read: tuple[str, list[Rule]] = ("", [])
        """A cache of every stored form, by the newest change's event id: a rolled-back revision's number is reused."""
        self.on_taken_back: list[Callable[[Rule], None]] = []
        """Listeners. Each is given a rule as it was before the owner removed or reworded it, in that transaction."""
        self.on_lapsed: list[Callable[[int], None]] = []
        """Listeners. Each is given the id of a rule whose wording goes out of force for any reason, likewise."""

    def revision(self) -> int:
        return next((event.seq for event in self._record.latest(STREAM, ["rule_changed"], 1)), 0)

    def in_force(self, revision: int | None = None) -> list[Rule]:
        """Oldest first, as of a revision or now."""
        return [rule for rule in self.all(revision) if rule.state == "kept"]

    def digest(self, revision: int | None) -> str | None:
        """A digest of all that a model can be shown of the rules. None if there is no rule."""
        shown = [
            [rule.text, rule.request, rule.example, rule.english, rule.everywhere]
            for rule in self.in_force(revision)
        ]
        return digest(canonical(shown)) if shown else None

    def all(self, revision: int | None = None) -> list[Rule]:
        """The rules in every state, oldest first, as of a revision or now."""
        if revision == 0:
            return []
        with self._db.transaction(write=False):
            forms, untold = self._forms(), self._untold.all().values()
        newest = {rule.id: rule for rule in forms if revision is None or rule.revision <= revision}
        for number in newest.keys() & {each.rule for each in untold}:
            newest[number] = newest[number].model_copy(update={"untold": True})
        return [newest[number] for number in sorted(newest)]

    def get(self, rule_id: int) -> Rule:
        for rule in self.all():
            if rule.id == rule_id and rule.state != "removed":
                return rule
        raise BadInput(f"There is no rule {rule_id}. {WHERE_IDS_ARE}")

    def of_turn(self, turn: str) -> list[Rule]:
        """The rules that came from the turn's message, or from a rating of its reply."""
        return self.of_turns({turn})

    def of_turns(self, turns: Collection[str]) -> list[Rule]:
        return [rule for rule in self.all() if rule.source and rule.source.turn in turns]

    def replaced_by(self, rule: Rule) -> list[Rule]:
        return [each for each in self.all() if each.state == "replaced" and each.replaced_by == rule.id]

    def withdrawn(self) -> list[tuple[Rule, datetime]]:
        """Each wording that was in force and has been removed or reworded, and when."""
        found, last = [], dict[int, Rule]()
        with self._db.transaction(write=False):
            for form in self._forms():
                if (old := last.pop(form.id, None)) and (form.state == "removed" or form.text != old.text):
                    found += [
                        (old, each.at)
                        for each in self._record.latest(STREAM, ["rule_changed"], 1, form.revision + 1)
                    ]
                if form.state in ("kept", "replaced"):
                    last[form.id] = form
        return found

    def add(self, text: str) -> Rule:
        """Add a rule that the owner gave directly. The rule reader then looks for one that it contradicts."""
        with self._db.transaction():
            rule = self._new(text, said_at=datetime.now(UTC))
            self._unheard.add_rule(rule.id)
        return rule

    def keep(self, text: str, source: Source, request: str, said_at: datetime, *, sure: bool) -> Rule:
        """Store a rule that the rule reader found. It is only offered, unless `sure` to be the owner's own rule."""
        with self._db.transaction():
            has_room = len(self.in_force()) < MAX_RULES
            rule = self._new(
                text,
                state="kept" if sure and has_room else "offered",
                source=source,
                request=excerpt(request, MAX_REQUEST_CHARS),
                said_at=said_at,
                untold=True,
            )
            for lapsed in [each for each in self.all() if each.state == "offered"][:-MAX_OFFERED]:
                self._write(lapsed, state="removed")
        return rule

    def confirm(self, rule_id: int) -> Rule:
        """Put a rule that was offered, or replaced, in force."""
        with self._db.transaction():
            if (rule := self.get(rule_id)).state != "kept":
                self._check_room()
                if rule.state == "offered":
                    self._unheard.add_rule(rule.id)
                rule = self._write(
                    rule, state="kept", replaced_by=None, untold=False, said_at=datetime.now(UTC)
                )
        return rule

    def edit(self, rule_id: int, text: str) -> Rule:
        """Reword a rule. Its example is dropped, as that followed the old words."""
        with self._db.transaction():
            old = self.get(rule_id)
            rule = self._write(
                old,
                text=self._checked(text),
                example="",
                english="",
                everywhere=True,
                said_at=datetime.now(UTC),
            )
            self._unheard.add_rule(rule.id)
            if plain(old.text) not in plain(rule.text):
                self._taken_back(old)
        return rule

    def remove(self, rule_id: int) -> Rule:
        with self._db.transaction():
            removed = self._write(old := self.get(rule_id), state="removed")
            self._taken_back(old)
        return removed

    def drop_context(self, is_withdrawn: Callable[[str], bool]) -> None:
        """Clear each rule's request and example, which are shown with it, if they quote withdrawn text."""
        with self._db.transaction():
            for rule in self.all():
                quoting = [name for name in ("request", "example") if is_withdrawn(getattr(rule, name))]
                if quoting and rule.state != "removed":
                    self._write(rule, **dict.fromkeys(quoting, ""))

    def scrub(self, scrub: Callable[[str], str]) -> None:
        """Remove secrets from every revision, including secrets that were set later."""
        with self._db.transaction():
            touched = set()
            for form in self._forms():
                clean = {name: scrub(getattr(form, name)) for name in _WORDS}
                if (new := form.model_copy(update=clean)) != form:
                    self._put(new)
                    touched.add(form.id)
            for rule in [each for each in self.all() if each.id in touched]:  # So that they are read again.
                self._write(rule, **{name: scrub(getattr(rule, name)) for name in _WORDS})

    def replace(self, rule: Rule, rivals: Sequence[Rule]) -> None:
        """Of `rule` and each rival that contradicts it, keep the later one. Skips any reworded meanwhile."""
        with self._db.transaction():
            for rival in rivals:
                now = {(each.id, each.text): each for each in self.in_force()}
                pair = [now[key] for key in {(rule.id, rule.text), (rival.id, rival.text)} if key in now]
                if len(pair) == 2:
                    older, newer = sorted(pair, key=lambda each: each.said_at)
                    self._write(older, state="replaced", replaced_by=newer.id)
                    self._write(newer, untold=True)

    def annotate(self, rule: Rule, english: str, *, everywhere: bool) -> None:
        """Store a rule's English translation and whether it applies everywhere, unless it was reworded meanwhile."""
        with self._db.transaction():
            for each in self.in_force():
                if (each.id, each.text) == (rule.id, rule.text):
                    self._write(each, english=self._scrub(english), everywhere=everywhere)

    def set_example(self, turn: str, reply: str) -> None:
        """Set `reply` as the example of the rules that the turn's message made. An empty one clears it."""
        with self._db.transaction():
            for rule in self.of_turn(turn):
                fits = rule.request and len(reply) <= MAX_EXAMPLE_CHARS and rule.example != reply
                if fits and rule.state == "kept" and rule.source and not rule.source.rated:
                    self._write(rule, example=reply)

    def withdraw_rating(self, turn: str) -> None:
        with self._db.transaction():
            for rule in self.of_turn(turn):
                if rule.source and rule.source.rated and rule.state != "removed":
                    self._write(rule, state="removed")

    def inherit(self, parent: "Rules") -> None:
        """Copy the parent's rules to a new clone, without their sources: it has none of those conversations."""
        with self._db.transaction():
            for rule in parent.in_force():
                self._write(rule, source=None, untold=False)

    def marks(self) -> set[tuple[int, datetime]]:
        """The id and the time of every wording, which also identify a clone's copy of it."""
        with self._db.transaction(write=False):
            return {(form.id, form.said_at) for form in self._forms() if form.text}

    def erase(self, turns: Collection[str], ids: Collection[int] = ()) -> list[int]:
        """Remove the rules that came from these turns or have these ids, and their words from every revision."""
        blank = {"text": "", "request": "", "example": "", "english": "", "state": "removed", "source": None}
        with self._db.transaction():
            found = {rule.id: rule for rule in self.all() if rule.id in ids}
            found |= {rule.id: rule for rule in self.of_turns(turns)}
            for form in self._forms():
                if form.id in found:
                    self._put(form.model_copy(update=blank))
            for rule in found.values():  # Last, so that every process reads the forms again.
                self._write(rule, **blank)
            self._unheard.erase(turns, found)
        return list(found)

    def untold(self) -> list[Rule]:
        return [rule for rule in self.all() if rule.untold] if self._untold.all() else []

    def mark_told(self, rules: Sequence[Rule]) -> None:
        """Note that the owner was told of these rules. This makes no revision, as no model sees it."""
        for rule in rules:
            self._untold.remove(str(rule.id))

    def news(self, rule: Rule) -> str:
        """A sentence that tells the owner whether the rule was kept, offered or replaced."""
        if rule.state == "offered":
            full = len(self.in_force()) >= MAX_RULES
            doubt = "the words may not be meant to last, or may not be your own"
            why = f"you have {MAX_RULES} rules already" if full else doubt
            # Whole, as it is to be confirmed.
            return with_full_stop(f"Not kept, as {why}: {quoted(rule, len(rule.text))}")
        if rule.state == "replaced":
            return with_full_stop(f"Not in force, as rule {rule.replaced_by} replaced it: {quoted(rule)}")
        instead = (f", in place of rule {each.id} ({quoted(each, 60)})" for each in self.replaced_by(rule))
        return with_full_stop(f"Kept as rule {rule.id}{''.join(instead)}: {quoted(rule)}")

    def line(self, rule: Rule, command: str = "pawl rule") -> str:
        """`news`, with the command that undoes or confirms the rule. In a chat, `command` is `/rules`."""
        if rule.state == "kept":
            return f"{self.news(rule)} To take it back: `{command} remove {rule.id}`."
        return f"{self.news(rule)} To make it a rule: `{command} confirm {rule.id}`."

    def _taken_back(self, old: Rule) -> None:
        if old.state == "kept":
            self.drop_context(lambda text: plain(old.text) in plain(text))
            for notify in self.on_taken_back:
                notify(old)

    def _forms(self) -> list[Rule]:
        """Every stored form of every rule, one per revision, oldest first. Call it in a transaction."""
        newest = next((event.id for event in self._record.latest(STREAM, ["rule_changed"], 1)), "")
        if (read := self._read)[0] != newest:
            read = self._read = newest, list(self._documents.all().values())
        return read[1]

    def _new(self, text: str, **fields: Any) -> Rule:
        """Store a new rule, or return the one in force that has the same words."""
        text, known = self._checked(text), self.all()
        for rule in known:
            if rule.state == "kept" and rule.text.casefold().split() == text.casefold().split():
                return rule
        rule = Rule(id=known[-1].id + 1 if known else 1, text=text, **fields)
        if rule.state == "kept":
            self._check_room()
        return self._write(rule)

    def _write(self, rule: Rule, **fields: Any) -> Rule:
        old, rule = rule, rule.model_copy(update=fields)
        if old.state == "kept" and (rule.state, rule.said_at) != (old.state, old.said_at):
            for notify in self.on_lapsed:
                notify(rule.id)
        self._record.publish(STREAM, RuleChanged(rule=rule.id, state=rule.state))
        self._put(rule := rule.model_copy(update={"revision": self.revision()}))
        if rule.untold and rule.state in ("kept", "offered"):
            self._untold.put(str(rule.id), _Untold(rule=rule.id))
        else:
            self.mark_told([rule])
        return rule

    def _put(self, rule: Rule) -> None:
        self._documents.put(f"{rule.revision:010}", rule)

    def _check_room(self) -> None:
        if len(self.in_force()) >= MAX_RULES:
            raise BadInput(f"You have the limit of {MAX_RULES} rules. Remove one with `pawl rule remove ID`.")

    def _checked(self, text: str) -> str:
        if not 0 < len(text := text.strip()) <= MAX_RULE_CHARS:
            raise BadInput(
                f"A rule has 1 to {MAX_RULE_CHARS:,} characters, and this has {len(text):,}. "
                "Give one instruction or fact a rule."
            )
        return self._scrub(text).encode(errors="replace").decode()


def quoted(rule: Rule, most: int = 160) -> str:
    line = " ".join(rule.text.split())
    return f'"{line}"' if len(line) <= most else f'"{line[: most - 1]}…"'
