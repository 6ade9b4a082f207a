"""A whole Pawl in the test's own process: real Temporal, sandbox and database, with the scripted model."""

import contextlib
import itertools
from dataclasses import dataclass, field

from evals.cases import suites
from pawl.store.changes import adoption
from pawl.store.conversations.turns import conversation_stream
from pawl.store.versions import exports
from tests.support.samples import edit, submit, until
from workers.temporal.connection import connect
from workers.temporal.control import TemporalControl
from workers.temporal.namespace import add_search_attributes
from workers.wiring import make_runtime, make_worker, open_tracer


@dataclass
class Rig:
    store: object
    client: object
    control: TemporalControl
    folder: object
    _numbers: object = field(default_factory=itertools.count)

    def add_suite(self, name, cases):
        suites.add(self.store, name, cases)

    async def send(self, text, conversation="main", message_id=None, **more):
        turn = self.store.turns.receive(conversation, text, message_id, **more)
        await self.control.deliver_turn(conversation, turn)
        return turn

    async def ending(self, turn, conversation="main"):
        return await until(lambda: self.store.turns.ending(conversation_stream(conversation), turn))

    async def say(self, text, conversation="main"):
        ending = await self.ending(await self.send(text, conversation), conversation)
        assert ending.kind == "replied", ending
        return ending.text

    def export(self):
        directory = self.folder / f"export-{next(self._numbers)}"
        exports.export(self.store, directory, self.store.incumbent())
        return directory

    async def submit(self, files, claimed=(), directory=None, **claim):
        change = submit(self.store, edit(directory or self.export(), files), claimed, **claim)
        await self.control.enqueue_change(change.id)
        return change.id

    async def propose(self, goal="", claimed=()):
        change = self.store.changes.request("owner", goal, list(claimed))
        await self.control.enqueue_change(change.id)
        return await self.outcome(change.id)

    async def outcome(self, change_id):
        await until(lambda: self.store.changes.get(change_id).state != "running")
        return self.store.changes.get(change_id)

    async def improve(self, files, claimed=(), directory=None, **claim):
        return await self.outcome(await self.submit(files, claimed, directory, **claim))

    async def approve(self, change_id):
        change = adoption.approve(self.store, change_id, self.store.home.owner_token.read_text())
        await self.control.wake_change(change_id)
        if change.harm_run:
            await self.control.wait_for_harm_check(change_id)
        return await self.outcome(change_id)


@contextlib.asynccontextmanager
async def running_rig(address, settings, store, sandbox, folder, namespace="default"):
    client = await connect(address, namespace)
    control = TemporalControl(client, store)
    runtime, searchable = make_runtime(settings, store, sandbox), await add_search_attributes(client)
    with open_tracer(settings, store) as tracer:
        async with make_worker(client, control, settings, runtime, searchable=searchable, tracer=tracer):
            yield Rig(store, client, control, folder)
