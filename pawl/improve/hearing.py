"""Reads the owner's messages and ratings in the background, and keeps the rules and reactions found in them."""

import asyncio
import contextlib
import logging
import time
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass, field

import regex

from evals.canary.review import review_rating
from pawl.agent.context import Runtime
from pawl.agent.models import closeness
from pawl.agent.rules.reader import Reader
from pawl.base.cancelling import raise_if_cancelled
from pawl.base.errors import ModelError, ModelRejected, SpendRefused
from pawl.base.messages import ModelRequest
from pawl.base.words import words
from pawl.settings.sections import HearingSettings
from pawl.store.conversations.corrections import REACTS_WITHIN
from pawl.store.conversations.turns import Ending
from pawl.store.db.database import Writes
from pawl.store.memory.restatements import Restatement, restatements
from pawl.store.memory.rules import DELIVERY, MAX_RULE_CHARS, STREAM, Rule, Source
from pawl.store.memory.unheard import Entry
from pawl.store.memory.withdrawn import Withdrawn
from pawl.store.record.events import Event, FeedbackGiven, MessageReceived, ModelCalled, Replied
from pawl.store.record.events.memory import Heard, Label
from pawl.store.store import Store

log = logging.getLogger(__name__)

LOOK_SECONDS = 2
"""A rating or a rule from another process is found within this."""
HEAD_START_SECONDS = 0.2
"""A turn has the worker to itself for this long before its message is read. By then it waits for its model."""
LONGEST_REST_SECONDS = 300
REFUSED = (
    "The model refuses to read one of your messages, so nothing of it was kept. If it held a standing instruction, "
    "add that with `pawl rule add`."
)
SHORT_CHARS = 80
"""A message as short as this is kept whole."""
FEWEST_WORDS_OF_A_RETRY = 3
"""People repeat "yes" and "go on" without any complaint."""

MAX_TYPED_CHARS = 500
_QUOTATION = regex.compile(
    r"""["«»“”„「『`][^"«»“”„」』`]{40,}["«»“”」』`]|(?<!\w)['\u2018].{40,}['\u2019](?!\w)|^>|\p{Cf}{2}"""
)
_LIST_ITEM = regex.compile(r"\s*(?:\d+[.)]|[-*•]) ")


@dataclass
class Hearing:
    """The background reader, one for each worker that serves turns. It applies and dequeues an entry atomically."""

    runtime: Runtime
    settings: HearingSettings
    patience: float
    """For how many seconds of the reader's work a turn may be held back."""
    shares_a_model: bool = False
    """The reader would slow the answer down, so a message is read only once it has been answered."""
    _woken: asyncio.Event = field(default_factory=asyncio.Event)
    _idle: asyncio.Event = field(default_factory=asyncio.Event)
    _busy_since: float | None = None
    _retry_at: dict[str, float] = field(default_factory=dict)
    _passed_over: set[str] = field(default_factory=set)
    """The entries that were put off when another was last read."""
    _ahead: set[str] = field(default_factory=set)
    """The turns that have their head start."""

    @contextlib.asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        self.runtime.store.turns.on_end.append(self._after_reply)
        task = asyncio.create_task(self._serve())
        try:
            yield
        finally:
            self.runtime.store.turns.on_end.remove(self._after_reply)
            task.cancel()
            await asyncio.wait([task])

    async def _serve(self) -> None:
        await self._warm_up()
        writes = Writes(self.runtime.store.db)
        while True:
            self._woken.clear()
            self._busy_since = self._busy_since or time.monotonic()
            try:
                await self.catch_up()
            except Exception:  # The record may be away. Every entry is still in it.
                raise_if_cancelled()
                log.exception("Cannot read the owner's messages just now")
            if not self._woken.is_set():
                self._busy_since = None
                self._idle.set()
                await _wait(self._woken, LOOK_SECONDS)
            while not (self._woken.is_set() or self._retry_at or writes.may_be_new()):
                await _wait(self._woken, LOOK_SECONDS)

    def wake(self) -> None:
        self._idle.clear()
        self._woken.set()

    async def before(self, turn: str) -> None:
        """Wait briefly, so that a rule just given applies to this turn. It sees its own conversation anyway."""
        store = self.runtime.store
        stream = store.turns.received(turn)[0].stream
        entries, waiting = store.unheard.all(), {each for _, each in store.turns.unanswered()}

        def is_unseen(entry: Entry) -> bool:
            is_answered = entry.kind == "message" and entry.turn not in waiting
            return entry.kind == "rating" or (is_answered and _stream(store, entry) != stream)

        for entry in entries:
            if entry.id in self._retry_at and is_unseen(entry):
                del self._retry_at[entry.id]
        if not any(map(is_unseen, entries)):
            self._ahead.add(turn)
            asyncio.get_running_loop().call_later(HEAD_START_SECONDS, self._end_head_start, turn)
            return
        self.wake()
        left = self.patience - (time.monotonic() - self._busy_since if self._busy_since else 0)
        if left > 0:
            await _wait(self._idle, left)

    async def catch_up(self) -> None:
        """Read every entry that is due, oldest first. One that the model refuses holds up no other."""
        unheard = self.runtime.store.unheard
        for entry in (entries := unheard.all()):
            if not self.settings.enabled:
                unheard.remove(entry)
            elif self._is_due(entry):
                try:
                    await _Reading(self.runtime, self.settings.model, entry).run()
                except (ModelError, SpendRefused) as error:
                    self._put_off(entry, error, entries)
                else:
                    self._retry_at.pop(entry.id, None)
                    self._passed_over = set(self._retry_at)

    def _put_off(self, entry: Entry, error: ModelError | SpendRefused, entries: list[Entry]) -> None:
        store, refused = self.runtime.store, isinstance(error, ModelRejected)
        if refused and entry.id in self._passed_over:  # It reads others, so the fault is in this one.
            store.unheard.remove(entry)
            self._retry_at.pop(entry.id, None)
            store.notices.tell(REFUSED)
            return
        rest = min(LOOK_SECONDS * 2 ** min(entry.failures, 10), LONGEST_REST_SECONDS)
        self._retry_at |= {each.id: time.monotonic() + rest for each in ([entry] if refused else entries)}
        self._passed_over.discard(entry.id)
        store.unheard.failed(entry, str(error))

    async def _warm_up(self) -> None:
        """Have the embedded model look at each rule once after a start, so that the first turn need not wait."""
        model, rules = self.runtime.model, self.runtime.store.rules.in_force()

        async def ask(request: ModelRequest) -> str:
            return (await model.call(request, STREAM, purpose="hearing")).response.text

        if model.embedded and rules:
            with contextlib.suppress(ModelError, SpendRefused):
                await closeness.scored(ask, self.runtime.prompts, rules[0].text, closeness.described(rules))

    def _is_due(self, entry: Entry) -> bool:
        waits = self.shares_a_model and entry.kind == "message" and not self._is_answered(entry)
        return not waits and self._retry_at.get(entry.id, 0) <= time.monotonic()

    def _is_answered(self, entry: Entry) -> bool:
        store = self.runtime.store
        return store.turns.ending(_stream(store, entry), entry.turn) is not None

    def _after_reply(self, _stream: str, ending: Ending) -> None:
        _tell_the_channel(self.runtime.store, ending.turn)
        self._ahead.discard(ending.turn)
        self.wake()

    def _end_head_start(self, turn: str) -> None:
        if turn in self._ahead:
            self._ahead.remove(turn)
            self.wake()


@dataclass
class _Reading:
    runtime: Runtime
    alias: str
    entry: Entry
    calls: list[ModelCalled] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.store = self.runtime.store
        self.reader = Reader(self.runtime.models[self.alias], self.runtime.prompts, self._call)

    async def run(self) -> None:
        if self.entry.kind == "rule":
            await self._compare()
            return
        event = self.store.record.get(self.entry.id)
        match event and event.payload:
            case MessageReceived(own_words=said) if event and said:
                await self._read(event, said, _earlier(self.store, event))
            case FeedbackGiven(correction=str(said), turn=turn) if event:
                await self._read(event, said, [self.store.turns.received(turn)[0]])
            case FeedbackGiven(turn=turn, rating=rating):
                with self.store.db.transaction():
                    self.store.unheard.remove(self.entry)
                    _note_example(self.store, turn, stands=rating == "up")
            case _:  # It was erased.
                self.store.unheard.remove(self.entry)

    async def _compare(self) -> None:
        """Check a rule that the owner wrote, edited or confirmed by hand against the other rules."""
        rule = next((each for each in self.store.rules.in_force() if each.id == self.entry.rule), None)
        place = await self._place(rule) if rule else None
        with self.store.db.transaction():
            if self.store.unheard.remove(self.entry) and rule and place:
                place(rule)

    async def _read(self, event: Event, said: str, earlier: list[Event]) -> None:
        """Label what was said, and keep any rule in it. `earlier` holds the messages before it, newest first."""
        store, rated = self.store, self.entry.kind == "rating"
        request = Withdrawn(store, event.stream).text(earlier[0], _own_words(earlier[0])) if earlier else ""
        # What was pasted into that request must neither steer the reader nor come along into every prompt.
        request = "" if may_be_pasted(request) else request
        label, sure = await self.reader.label(said, request)
        standing = await self._standing_part(said, request) if label == "rule" else None
        place = None
        if standing and sure and not may_be_pasted(said):
            place = await self._place(Rule(id=0, text=standing, request=request, said_at=event.at))
        with store.db.transaction():
            if not store.unheard.remove(self.entry) or store.turns.received(self.entry.turn)[0].erased:
                return
            store.record.publish(event.stream, Heard(turn=self.entry.turn, label=label, calls=self.calls))
            if standing:
                conversation = event.stream.removeprefix("conversation/")
                source = Source(conversation=conversation, turn=self.entry.turn, rated=rated)
                rule = store.rules.keep(standing, source, request, event.at, sure=place is not None)
                if rule.said_at != event.at:
                    restatements(store.db).put(self.entry.turn, Restatement(rule=rule.id, at=event.at))
                if place:
                    place(rule)
                _tell_the_channel(store, self.entry.turn)
            if earlier and not rated:
                _note_reaction(store, event, label, said, earlier)

    async def _standing_part(self, said: str, request: str) -> str | None:
        """The part to keep as a rule. A small model drops words that matter, so it shortens only what is too long."""
        if len(said) > (MAX_RULE_CHARS if self.reader.model.small else SHORT_CHARS):
            said = await self.reader.standing_part(said) or said
        elif self.reader.model.small and request:
            said = await self.reader.without_answer(said, request)
        return said if len(said) <= MAX_RULE_CHARS else None

    async def _place(self, draft: Rule) -> Callable[[Rule], None]:
        """Find out how far a rule reaches and what it contradicts. Returns a function that stores that."""
        rules, english, everywhere = self.store.rules, "", True
        if self.reader.model.small:  # A large model is shown every rule as it is.
            english = await self.reader.in_english(draft.text)
            everywhere = await self.reader.holds_everywhere(english or draft.text)
        others = [each for each in rules.in_force() if each.id != draft.id]
        rivals = await self.reader.contradicted(draft, others)

        def place(rule: Rule) -> None:
            rules.replace(rule, rivals)
            if english or not everywhere:
                rules.annotate(rule, english, everywhere=everywhere)

        return place

    async def _call(self, request: ModelRequest) -> str:
        # Each try has a name of its own, or a refusal would be remembered after its cause has gone.
        attempt = f"{self.entry.id}:{self.entry.failures}"
        self.calls.append(called := await self.reader.model.call(request, STREAM, attempt, purpose="hearing"))
        return called.response.text


async def _wait(event: asyncio.Event, seconds: float) -> None:
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await event.wait()


def _stream(store: Store, entry: Entry) -> str:
    return store.turns.received(entry.turn)[0].stream


def _own_words(received: Event) -> str:
    return received.payload.own_words if isinstance(received.payload, MessageReceived) else ""


def _files(received: Event) -> set[str]:
    """The same words with another file are a new request."""
    return (
        {each.artifact for each in received.payload.files}
        if isinstance(received.payload, MessageReceived)
        else set()
    )


def _earlier(store: Store, received: Event) -> list[Event]:
    before = store.record.latest(received.stream, ["message_received"], 4, before=received.seq)
    return [each for each in before if _own_words(each)][:2]


def _note_reaction(store: Store, received: Event, label: Label, said: str, earlier: list[Event]) -> None:
    """Count a message as a reaction to the last reply, as few turns are rated. A new rule is no rejection."""
    turn = earlier[0].id
    answered = store.record.find(received.stream, f"{turn}:end")
    if not answered or answered.seq > received.seq or received.at - answered.at > REACTS_WITHIN:
        return
    # A third time is more likely a habit, or a script, than a second complaint.
    repeats = [
        words(said) == words(_own_words(each)) and _files(received) <= _files(each) for each in earlier
    ]
    retried = len(words(said)) >= FEWEST_WORDS_OF_A_RETRY and repeats in ([True], [True, False])
    if retried or label == "complaint":
        store.traffic.note(turn, reaction="retry" if retried else "correction")
        review_rating(store, turn)
    elif label == "thanks":
        _note_example(store, turn, stands=True)


def _note_example(store: Store, turn: str, *, stands: bool) -> None:
    """Keep the reply to a message that made a rule as its example, unless it could quote anything from outside."""
    stream = store.turns.received(turn)[0].stream
    if not store.rules.of_turn(turn) or not isinstance(reply := store.turns.ending(stream, turn), Replied):
        return
    store.rules.set_example(turn, reply.text if stands and _read_only_the_owner(store, stream) else "")


def _read_only_the_owner(store: Store, stream: str) -> bool:
    """Whether the conversation holds only the owner's own words. A reply can draw on all of it."""
    outside = ["tool_finished", "recalled_for_turn", "reports_recalled", "action_finished"]
    if store.record.forked_from(stream) or store.record.latest(stream, outside, 1):
        return False
    messages = (each.payload for each in store.record.latest(stream, ["message_received"], 10_000))
    return all(
        isinstance(each, MessageReceived)
        and each.own_words == each.text.strip()
        and not (each.files or may_be_pasted(each.text))
        for each in messages
    )


def _tell_the_channel(store: Store, turn: str) -> None:
    """Announce a turn's new rules after its reply. Called after the reply and the reading, as either may be last."""
    received, message = store.turns.received(turn)
    if message.reply_to and message.sender.has_authority and store.turns.ending(received.stream, turn):
        told = [rule for rule in store.rules.of_turn(turn) if rule.untold]
        for rule in told:
            store.outbox.put(
                message.reply_to, store.rules.line(rule, "/rules"), key=f"{DELIVERY}{rule.id}", turn=turn
            )
        store.rules.mark_told(told)


def may_be_pasted(said: str) -> bool:
    """Whether it is unlike a typed correction, which is short: a line or two, or one line with a list under it.

    It goes by the layout and uses no model, so no wording can fool it.
    """
    lines = said.splitlines()
    further = [line for line in lines[1:] if not _LIST_ITEM.match(line)]
    introduces = bool(further) and lines[0].rstrip().endswith((":", "\uff1a"))
    quotes = any(map(_QUOTATION.search, lines))
    return len(said) > MAX_TYPED_CHARS or len(further) > 1 or introduces or quotes
