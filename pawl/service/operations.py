"""What the interfaces do with a running Pawl: store a request, hand it to Temporal, and watch the store."""

import asyncio
import functools
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from evals.canary.review import review
from evals.episodes import plans, results
from evals.episodes.evaluations import Evaluation
from evals.episodes.results import Episode
from pawl.base.errors import BadInput, NotReady
from pawl.service.reply_waiter import ReplyWaiter
from pawl.settings.loading import load_settings
from pawl.settings.temporal import TemporalSettings
from pawl.store import decisions
from pawl.store.changes.change import Change, Claim
from pawl.store.changes.weaknesses import Surface
from pawl.store.conversations.attachments import File
from pawl.store.conversations.turns import Ending, check_text, conversation_stream
from pawl.store.processes import Services, running
from pawl.store.record.chain import new_id
from pawl.store.record.events import TurnFailed
from pawl.store.record.guardian_log import Supervision
from pawl.store.store import Store
from pawl.store.versions import exports
from workers.temporal.binding import Binding
from workers.temporal.connection import connect
from workers.temporal.control import TemporalControl

if TYPE_CHECKING:
    from evals.cases.catalogue import Catalogue

GRACE_SECONDS = 20
"""How long a wait goes on while Pawl is down, so that a restart does not end it."""


@dataclass(frozen=True)
class Pawl:
    store: Store
    services: Services
    control: TemporalControl

    @classmethod
    async def connect(cls, store: Store, temporal: TemporalSettings | None = None) -> "Pawl":
        """Connect to the running Pawl. `temporal` is for a process that was handed its settings."""
        services, deadline = _services(store), time.monotonic() + GRACE_SECONDS
        temporal = temporal or _temporal_settings(store)
        # A worker on another host may know the server by another name.
        address = (not services.by_name and temporal.address) or services.temporal_address
        if address != temporal.address:
            services.check_access(temporal.address)
        Binding.of(store).check_key(temporal)
        while True:
            try:
                client = await connect(address, services.temporal_namespace, temporal, quiet=True)
                return cls(store, services, TemporalControl(client, store))
            except NotReady:  # The guardian may be restarting it.
                if time.monotonic() > deadline:
                    raise
                await asyncio.sleep(0.5)

    async def send(
        self,
        conversation: str,
        text: str,
        message_id: str | None = None,
        files: Sequence[File] = (),
        typed_chars: int | None = None,
    ) -> str:
        _services(self.store)  # A chat or a client can outlast the Pawl that it connected to.
        turn, signal = decisions.send(self.store, conversation, text, message_id, files, typed_chars)
        await signal(self.control)
        return turn

    async def wait_for_turn(self, conversation: str, turn: str) -> Ending:
        stream, since = conversation_stream(conversation), time.monotonic()
        async for _ in self.ticks(0):
            if ending := self.store.turns.ending(stream, turn):
                break
            await self._waiter.wait(turn, since, seconds=1)
        assert ending is not None
        return ending

    @functools.cached_property
    def _waiter(self) -> ReplyWaiter:
        return ReplyWaiter(self.store.turns)

    async def improve(
        self,
        goal: str,
        suites: Sequence[str],
        tags: Sequence[str] = (),
        claim: Claim = "better",
        source: Path | None = None,
        surface: Surface | None = None,
    ) -> Change:
        if goal:
            check_text(goal, "goal")
        if claim == "requested":
            self.store.check_owner(self.store.home.read_owner_token())
        request = functools.partial(self.store.changes.request, "owner", goal, suites, tags, claim)
        if source:
            change = exports.submit(self.store, source, request)
        else:
            with self.store.db.transaction():
                change = self.store.changes.advance(request().id, surface=surface)
        await self.control.enqueue_change(change.id)
        return change

    async def wait_for_change(self, change_id: str, watch: Callable[[Change], None]) -> Change:
        """Wait until the change has ended, or waits for a person, for traffic, or for the end of a pause."""

        def stopped() -> bool:
            watch(change := self.store.changes.get(change_id))
            waits = change.step == "queued" and not change.is_owner_install and self.store.controls.paused()
            held_up = waits and any(each.paused for each in self.store.changes.all("running"))
            return change.state != "running" or change.paused or held_up

        await self._until(stopped)
        return self.store.changes.get(change_id)

    async def evaluate(self, version: str, cases: list[str], watch: Callable[[int], None]) -> list[Episode]:
        run_id = f"eval-{new_id()[-12:]}"
        plans.save(self.store, run_id, Evaluation(version=version, cases=cases))
        evaluation = asyncio.create_task(self.control.evaluate(run_id))

        def ended() -> bool:
            watch(results.count(self.store, run_id))
            return evaluation.done()

        try:
            await self._until(ended)
            await evaluation
        except asyncio.CancelledError:
            await self.control.cancel(run_id)
            raise
        done = results.finished(self.store, run_id)
        return [done[case, version] for case in cases]

    async def _until(self, condition: Callable[[], bool]) -> None:
        async for _ in self.ticks(0.1):
            if condition():
                return

    async def ticks(self, every: float) -> AsyncIterator[None]:
        """Yield at once, and then every `every` seconds. Raises `NotReady` once Pawl has stopped."""
        checked = seen_running = time.monotonic()
        while True:
            yield
            await asyncio.sleep(every)
            if time.monotonic() > checked + 1:
                checked = time.monotonic()
                if running(self.store.home):
                    seen_running = checked
                elif checked > seen_running + GRACE_SECONDS:
                    raise NotReady("Pawl has stopped. The request is kept, and goes on after `pawl up`.")


def _temporal_settings(store: Store) -> TemporalSettings:
    try:
        return load_settings(store.home).temporal
    except BadInput:  # `pawl cancel` has to work whatever is wrong with them.
        return TemporalSettings()


def _services(store: Store) -> Services:
    if (services := running(store.home)) is None:
        why = "The agent stopped Pawl" if Supervision(store).stopped_by_agent() else "Pawl is not running"
        raise NotReady(f"{why}, so nothing was sent. Start it with `pawl up --detach`.")
    return services


async def suites_to_claim(
    catalogue: "Catalogue", suites: Sequence[str], tags: Sequence[str], *, need_cases: bool
) -> list[str]:
    named = catalogue.resolve(suites, tags)
    if tags or need_cases:  # So that a typing mistake is not found out minutes later.
        await catalogue.select_some(named, tags)
    return named


def stop_turn(store: Store, conversation: str) -> str | None:
    turn = store.turns.stop(conversation)
    review(store)
    return turn


def explain(failure: TurnFailed) -> str:
    remedy = " `pawl rollback` restores the version before." if failure.cause == "harness" else ""
    return f"{failure.reason}{remedy}"


def signal_if_running(store: Store, signal: Callable[[TemporalControl], Awaitable[None]]) -> None:
    """Signal Temporal from code with no event loop. If Pawl is down, its next start finds the stored request."""

    async def send() -> None:
        await signal((await Pawl.connect(store)).control)

    if running(store.home):
        asyncio.run(send())
