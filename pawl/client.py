"""The Python client. It works on the machine that holds the agent, as its owner."""

import asyncio
import os
from collections.abc import AsyncIterator, Iterable
from dataclasses import dataclass
from typing import Any, Literal, Self

from evals.canary.review import review_rating
from pawl.base.errors import BadInput, NotReady, PawlError
from pawl.base.home import Home
from pawl.service import operations, rules
from pawl.service.attachments import read_files
from pawl.service.operations import Pawl
from pawl.service.rules import Rule
from pawl.settings.loading import load_settings
from pawl.store import decisions
from pawl.store.changes import rollback
from pawl.store.changes.rollback import Rollback
from pawl.store.conversations import actions, drafts
from pawl.store.conversations.forks import Conversations
from pawl.store.record.events import ModelCalled, Payload, Replied, ToolFinished, ToolStarted, TurnFailed
from pawl.store.store import Store

__all__ = [
    "Approval",
    "BadInput",
    "Change",
    "Client",
    "Draft",
    "NotReady",
    "PawlError",
    "Reply",
    "Rollback",
    "Rule",
    "ToolCall",
    "ToolResult",
]

Paths = Iterable[str | os.PathLike[str]]


@dataclass(frozen=True, kw_only=True)
class Draft:
    """All that the model has written so far. It replaces the draft before; an empty one takes it back."""

    text: str


@dataclass(frozen=True, kw_only=True)
class ToolCall:
    name: str
    input: dict[str, Any]


@dataclass(frozen=True, kw_only=True)
class ToolResult:
    name: str
    content: str
    is_error: bool


@dataclass(frozen=True, kw_only=True)
class Reply:
    turn: str
    version: str
    text: str
    """Empty if the turn failed."""
    error: str | None = None


@dataclass(frozen=True, kw_only=True)
class Change:
    id: str
    state: str
    goal: str
    reason: str


@dataclass(frozen=True, kw_only=True)
class Approval:
    """A change or a tool call that waits for the owner."""

    id: str
    digest: str
    """Of exactly what would be adopted or run."""
    summary: str


class Client:
    def __init__(self, agent: Pawl) -> None:
        """Use `connect`."""
        self._agent, self._store = agent, agent.store

    @classmethod
    async def connect(cls, home: str | os.PathLike[str] | None = None) -> Self:
        """To the running agent in `home`, by default `PAWL_HOME`."""
        chosen = Home.from_environment(home)
        load_settings(chosen)
        return cls(await Pawl.connect(Store.open(chosen)))

    async def say(
        self,
        text: str,
        *,
        conversation: str = "main",
        files: Paths = (),
        message_id: str | None = None,
        typed_chars: int | None = None,
    ) -> Reply:
        turn = await self.send(
            text, conversation=conversation, files=files, message_id=message_id, typed_chars=typed_chars
        )
        return self._reply(await self._agent.wait_for_turn(conversation, turn), self._stream_of(turn))

    async def send(
        self,
        text: str,
        *,
        conversation: str = "main",
        files: Paths = (),
        message_id: str | None = None,
        typed_chars: int | None = None,
    ) -> str:
        """Store a message and return its turn. A repeated `message_id` returns the first turn.

        If only the start of `text` is the owner's own words, give its length in `typed_chars`: the rest makes no rule.
        """
        if typed_chars is not None and typed_chars < 0:
            raise BadInput(f"typed_chars is {typed_chars}. Give 0 if the owner typed none of the text.")
        if isinstance(files, str | os.PathLike):
            files = [files]
        return await self._agent.send(conversation, text, message_id, read_files(files), typed_chars)

    async def follow(self, turn: str) -> AsyncIterator[Draft | ToolCall | ToolResult | Reply]:
        """A turn from its start, whenever it is called. The last item is the `Reply`."""
        store, (received, _) = self._store, self._store.turns.received(turn)
        stream, seen, shown = received.stream, received.seq, ""
        async for _tick in self._agent.ticks(0.04):
            # Before the events: a draft that is gone with no event to show for it was taken back.
            text = drafts.read(store, stream, turn)
            for event in store.record.read(stream, after=seen):
                seen, payload = event.seq, event.payload
                if payload.kind == "content_erased" and store.turns.received(turn)[0].erased:
                    payload = store.turns.ending(stream, turn) or payload  # No listing has it any more.
                if getattr(payload, "turn", None) != turn:
                    continue
                if isinstance(payload, Replied | TurnFailed):
                    yield self._reply(payload, stream)
                    return
                shown = text = ""
                if update := _update(payload):
                    yield update
            if text != shown:
                yield Draft(text=(shown := text))

    async def stop(self, conversation: str = "main") -> str | None:
        """End the turn that is being answered, and return it."""
        return operations.stop_turn(self._store, conversation)

    async def feedback(self, turn: str, rating: Literal["up", "down"], correction: str | None = None) -> None:
        if rating not in ("up", "down"):
            raise BadInput(f"There is no rating {rating!r}. Give 'up' or 'down'.")
        self._store.turns.rate(turn, rating, correction)
        review_rating(self._store, turn)

    async def rules(self, *, everything: bool = False) -> list[Rule]:
        """Those in force, oldest first. With `everything`, the offered and the replaced ones too."""
        return rules.listed(self._store, everything=everything)

    async def kept(self, turn: str) -> list[Rule]:
        """What was kept or offered from the turn's message and its corrections. It waits for their reading."""
        await rules.wait_for_reading(self._store, self._store.turns.received(turn)[0].id)
        self._store.rules.mark_told(found := rules.made_by(self._store, turn))
        return [rules.view(each) for each in found]

    async def add_rule(self, text: str) -> Rule:
        return rules.view(self._store.rules.add(text))

    async def edit_rule(self, rule: int, text: str) -> Rule:
        return rules.view(self._store.rules.edit(rule, text))

    async def remove_rule(self, rule: int) -> Rule:
        return rules.view(self._store.rules.remove(rule))

    async def confirm_rule(self, rule: int) -> Rule:
        """Put one that was offered, or replaced, in force."""
        return rules.view(self._store.rules.confirm(rule))

    async def conversations(self) -> list[str]:
        """The one that was last active comes first."""
        return [each.name for each in Conversations(self._store).all()]

    async def fork(
        self, conversation: str = "main", *, at: str | None = None, name: str | None = None
    ) -> str:
        """Returns the name of a new conversation that shares the history, up to the event `at` or whole."""
        return Conversations(self._store).fork(conversation, at, name).name

    async def changes(self) -> list[Change]:
        """Oldest first."""
        return [
            Change(id=each.id, state=each.state, goal=each.goal, reason=each.reason)
            for each in self._store.changes.all()
        ]

    async def undo(self, change: str | None = None) -> Rollback:
        """Undo one change, by default the newest, and keep the later ones. A conflict raises `BadInput`."""
        if change is None:
            return await asyncio.to_thread(rollback.roll_back, self._store)
        from pawl.service.undoing import undo  # Slow to import.

        return await undo(self._store, change)

    async def approvals(self) -> list[Approval]:
        changes = [
            Approval(id=each.id, digest=each.candidate or "", summary=f"{', '.join(each.paths)}: {each.goal}")
            for each in self._store.changes.all("awaiting_approval")
        ]
        calls = [
            Approval(id=each.id, digest=each.digest, summary=f"{each.call}{each.for_whom}")
            for each in actions.Actions(self._store).pending()
        ]
        return changes + calls

    async def approve(self, approval: Approval) -> str | None:
        """Refused if it is no longer what `approval` describes. For a call, returns the turn that runs it."""
        if approval.id.startswith(actions.PREFIX):
            return await self._decide(approval, approve=True)
        await decisions.approve(self._store, approval.id, approval.digest).signal(self._agent.control)
        await self._agent.wait_for_change(approval.id, lambda _: None)
        return None

    async def reject(self, approval: Approval) -> str | None:
        """For a call, returns the turn in which the agent is told."""
        if approval.id.startswith(actions.PREFIX):
            return await self._decide(approval, approve=False)
        await decisions.close(self._store, approval.id, "rejected").signal(self._agent.control)
        return None

    async def _decide(self, approval: Approval, *, approve: bool) -> str:
        action, signal = decisions.decide_action(self._store, approval.id, approve, approval.digest)
        await signal(self._agent.control)
        return action.turn

    def _stream_of(self, turn: str) -> str:
        return self._store.turns.received(turn)[0].stream

    def _reply(self, ending: Replied | TurnFailed, stream: str) -> Reply:
        version = self._store.turns.version(stream, ending.turn) or ""
        if isinstance(ending, Replied):
            return Reply(turn=ending.turn, version=version, text=ending.text)
        return Reply(turn=ending.turn, version=version, text="", error=operations.explain(ending))


def _update(payload: Payload) -> Draft | ToolCall | ToolResult | None:
    match payload:
        case ModelCalled(work="chat", response=response) if response.stop in ("tool_use", "malformed"):
            return Draft(text="".join(block.text for block in response.content if block.type == "text"))
        case ToolStarted():
            return ToolCall(name=payload.name, input=payload.input)
        case ToolFinished():
            return ToolResult(name=payload.name, content=payload.content, is_error=payload.is_error)
    return None
