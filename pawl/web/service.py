"""The owner's operations for the pages and the API: they do not wait, and a refusal has an HTTP status."""

import asyncio
import contextlib
import functools
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from typing import Annotated, Literal, TypeVar

from fastapi import Depends, HTTPException, Request

from evals import weaknesses
from evals.canary.review import review_rating
from evals.cases.catalogue import Catalogue
from evals.writer import review
from pawl.base.errors import BadInput, NotReady
from pawl.client import Client, Draft, Reply, ToolCall, ToolResult
from pawl.service import operations, rounds
from pawl.service.operations import Pawl
from pawl.settings.loading import Settings
from pawl.store import decisions
from pawl.store.changes.change import Change, Claim
from pawl.store.changes.complaints import CaseRequest, Complaints
from pawl.store.changes.controls import PAUSED
from pawl.store.changes.initiative.campaigns import AMBIENT, Campaign
from pawl.store.changes.rollback import Rollback, roll_back
from pawl.store.conversations.actions import Action
from pawl.store.decisions import Decided
from pawl.store.memory.notes import Memory, people
from pawl.store.memory.rules import Rule
from pawl.store.record.events import Event
from pawl.store.record.events.memory import Note, Origin
from pawl.store.schedules.tasks import Task
from pawl.store.store import Store
from pawl.web.failures import refused_as
from workers.temporal.control import TemporalControl

TELL_SECONDS = 3
T = TypeVar("T")


class WebService:
    def __init__(self, store: Store, settings: Settings, agent: Pawl | None = None) -> None:
        self.store, self.settings, self._agent = store, settings, agent
        self._telling: set[asyncio.Task[None]] = set()
        # In case it is pasted into the chat.
        store.vault.also_hide(store.home.read_owner_token(), "owner.token")
        self.catalogue = Catalogue(store, settings.gate, functools.cache(settings.sandbox.open))

    def change(self, change_id: str) -> Change:
        with refused_as(404):
            return self.store.changes.get(change_id)

    def version(self, prefix: str) -> str:
        with refused_as(404):
            return self.store.versions.resolve(prefix)

    def message(self, turn: str) -> Event:
        with refused_as(404):
            return self.store.turns.received(turn)[0]

    def memory(self, person: str) -> Memory:
        if person != "owner" and person not in people(self.store):
            raise HTTPException(404, f"{person!r} has no notes.")
        return Memory(self.store, person)

    def rule(self, rule_id: int) -> Rule:
        with refused_as(404):
            return self.store.rules.get(rule_id)

    def edit_rule(self, rule_id: int, text: str) -> Rule:
        return self.store.rules.edit(self.rule(rule_id).id, text)

    def remove_rule(self, rule_id: int) -> Rule:
        with refused_as(404):
            return self.store.rules.remove(rule_id)

    def confirm_rule(self, rule_id: int) -> Rule:
        rule = self.rule(rule_id)
        with refused_as(409):
            return self.store.rules.confirm(rule.id)

    async def say(
        self, conversation: str, text: str, message_id: str | None, typed_chars: int | None = None
    ) -> str:
        turn, signal = decisions.send(self.store, conversation, text, message_id, typed_chars=typed_chars)
        await self._tell(signal)
        return turn

    async def follow(self, turn: str) -> AsyncIterator[Draft | ToolCall | ToolResult | Reply]:
        with contextlib.suppress(NotReady):  # The response has begun, so all that is left is to end it.
            async for update in Client(await self._connected()).follow(turn):
                yield update

    def rate(self, turn: str, rating: Literal["up", "down"], correction: str | None) -> None:
        self.store.turns.rate(self.message(turn).id, rating, correction)
        review_rating(self.store, turn)

    def stop(self, turn: str) -> None:
        conversation = self.message(turn).stream.removeprefix("conversation/")
        with self.store.db.transaction():  # Or it could end meanwhile, and the next be stopped.
            waiting = [each for name, each in self.store.turns.unanswered() if name == conversation]
            if waiting[:1] != [turn]:
                raise HTTPException(409, "That turn is not being answered, so nothing was stopped.")
            operations.stop_turn(self.store, conversation)

    async def improve(self, goal: str, suites: Sequence[str], tags: Sequence[str], claim: Claim) -> Change:
        named = await operations.suites_to_claim(self.catalogue, suites, tags, need_cases=not goal)
        return await (await self._connected()).improve(goal, named, tags, claim)

    async def approve(self, change_id: str, candidate: str, despite_harm: bool) -> Change:
        change = self.change(change_id)
        return await self._decide(
            lambda: decisions.approve(self.store, change.id, candidate, despite_harm=despite_harm)
        )

    async def close(self, change_id: str, state: Literal["rejected", "cancelled"]) -> Change:
        change = self.change(change_id)
        return await self._decide(lambda: decisions.close(self.store, change.id, state))

    def roll_back(self, version: str | None, if_live: str | None) -> Rollback:
        target = self.version(version) if version else None
        with refused_as(409):
            return roll_back(self.store, target, if_live=if_live and self.store.versions.resolve(if_live))

    async def undo(self, change_id: str, if_live: str | None) -> Rollback:
        from pawl.service.undoing import undo  # Slow to import.

        change = self.change(change_id)
        with refused_as(409):
            return await undo(
                self.store, change.id, if_live and self.store.versions.resolve(if_live), self.settings
            )

    async def decide(self, action_id: str, approve: bool, digest: str | None) -> Action:
        return await self._decide(lambda: decisions.decide_action(self.store, action_id, approve, digest))

    async def fix(self, weakness: str) -> Campaign:
        with refused_as(404):
            await asyncio.to_thread(weaknesses.find, self.store, self.settings.gate, weakness)
        if self.store.controls.paused():
            raise HTTPException(409, PAUSED)
        with refused_as(409):
            return await rounds.begin(await self._connected(), 1, weakness=weakness)

    def campaign(self, name: str) -> Campaign:
        if (found := next((each for each in self.store.campaigns.all() if each.id == name), None)) is None:
            raise HTTPException(404, f"There is no campaign {name[:100]!r}.")
        return found

    async def stop_campaign(self, name: str) -> Campaign:
        if (found := self.campaign(name)).end or found.id == AMBIENT:
            raise HTTPException(409, "It has ended, or is the loop that `pawl initiative off` stops.")
        await self._tell(await asyncio.to_thread(rounds.stop, self.store, name))
        return self.campaign(name)

    def dismiss(self, weakness: str) -> None:
        with refused_as(404):
            weaknesses.dismiss(self.store, self.settings.gate, weakness)

    def restore(self, weakness: str) -> None:
        with refused_as(404):
            weaknesses.restore(self.store, weakness)

    async def write_cases(self, turns: Sequence[str]) -> CaseRequest:
        request = Complaints(self.store).for_turns([self.message(turn).id for turn in turns])
        if request.state == "writing":
            await self._tell(lambda control: control.write_cases(request.id))
        return request

    def review(self, ids: Sequence[str], decision: Literal["accept", "drop"]) -> list[str]:
        with refused_as(404):
            return [
                each.id for each in (review.accept if decision == "accept" else review.drop)(self.store, ids)
            ]

    async def run_task(self, task_id: str) -> Task:
        with refused_as(404):
            task = self.store.tasks.update(task_id, asked=True)
        await self._tell(lambda control: control.sync_schedules())
        return task

    async def cancel_task(self, task_id: str) -> Task:
        with refused_as(404):
            task = self.store.firings.cancel(task_id)
        await self._tell(lambda control: control.sync_schedules())
        return task

    def write_note(self, person: str, text: str, note: int | None = None, version: int | None = None) -> Note:
        memory = self.memory(person)
        if note is None:
            return memory.add(text, Origin())
        if not text.strip():
            raise BadInput("The note is empty. Give some text, or forget the note.")
        with refused_as(409 if memory.has(note) else 404):
            return memory.edit(note, version, text, Origin())

    def forget_note(self, person: str, note: int, version: int | None) -> Note:
        with refused_as(409 if (memory := self.memory(person)).has(note) else 404):
            return memory.forget(note, version, Origin())

    async def _decide(self, decision: Callable[[], Decided[T]]) -> T:
        with refused_as(409):
            subject, signal = await asyncio.to_thread(decision)
        await self._tell(signal)
        return subject

    async def _connected(self) -> Pawl:
        self._agent = self._agent or await Pawl.connect(self.store, self.settings.temporal)
        return self._agent

    async def _tell(self, news: Callable[[TemporalControl], Awaitable[None]]) -> None:
        """Tell Temporal of a decision that is already stored. If that fails, the worker's sweep tells it later."""

        async def tell() -> None:
            with contextlib.suppress(NotReady):
                await news((await self._connected()).control)

        self._telling.add(telling := asyncio.create_task(tell()))
        telling.add_done_callback(self._telling.discard)
        await asyncio.wait([telling], timeout=TELL_SECONDS)  # It goes on if Temporal is only slow.


async def _service(request: Request) -> WebService:
    service: WebService = request.app.state.service
    return service


Service = Annotated[WebService, Depends(_service)]
