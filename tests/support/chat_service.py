"""A chat service that a test controls, behind the real hub."""

import asyncio
import itertools

from pydantic import BaseModel

from pawl.channels.transport import Message, Press, Reaction, Traits
from pawl.store.channels.pairing import Pairing
from pawl.store.channels.registry import Channels
from pawl.store.conversations.turns import conversation_stream
from pawl.store.record.events import Replied
from tests.support.samples import until

OWNER_ID = "ann"


class ChatService:
    """It is its own kind of channel, and that kind's transport. `fates` are those of the next sends."""

    SECRETS = ()

    class Options(BaseModel):
        pass

    def __init__(self, store, name, **traits):
        self.store, self.name = store, name
        self.TRAITS = Traits(**{"limit": 4096, "authenticates": True, "buttons": True, **traits})
        self.account, self.inbox, self.connections, self.outages = "bot", None, [], []
        self.attempts, self.sent, self.fates = [], [], []
        self._ids = itertools.count(1)

    def add(self):
        Channels(self.store).add(self.name, self.name, {})
        Pairing(self.store, self.name).admit(OWNER_ID, "owner", OWNER_ID)

    def connect(self, options, secrets):
        self.connections.append(secrets)
        return self

    async def listen(self, inbox):
        if self.outages:
            raise self.outages.pop(0)
        inbox.ready(self.account)
        self.inbox = inbox
        try:
            await asyncio.Event().wait()
        finally:
            self.inbox = None

    async def send(self, outgoing):
        self.attempts.append(outgoing)
        fate = self.fates.pop(0) if self.fates else None
        if isinstance(fate, asyncio.Event):
            await fate.wait()
        elif fate:
            raise fate
        self.sent.append(outgoing)
        return outgoing.key

    def _arrive(self, kind, sender=OWNER_ID, group=None, **facts):
        facts = {"id": f"id-{next(self._ids)}", "chat": group or sender, **facts}
        self.inbox.accept(kind(sender=sender, private=group is None, **facts))

    def say(self, text, **facts):
        """Returns the turn that it became, if any."""
        before = self.store.turns.unanswered()
        self._arrive(Message, text=text, **facts)
        return next((each[1] for each in self.store.turns.unanswered() if each not in before), None)

    def react(self, outgoing, rating, **facts):
        self._arrive(Reaction, message=outgoing.key, rating=rating, **facts)

    def press(self, outgoing, label, **facts):
        self._arrive(Press, data=next(each.data for each in outgoing.buttons if each.label == label), **facts)

    async def heard(self, words):
        return await until(lambda: next((each for each in self.sent if words in each.text), None))

    async def settled(self):
        """Each chat and text that was sent, once nothing waits."""
        await until(lambda: not self.store.outbox.waiting(self.name))
        return [(each.chat, each.text) for each in self.sent]

    def troubles(self):
        return self.store.outbox.troubled(self.name, since=0)


def conversation_of(store, turn):
    return store.record.get(turn).stream.removeprefix("conversation/")


def answer(store, turn, text="Done.", ending=None):
    stream = conversation_stream(conversation_of(store, turn))
    store.turns.start_live(stream, turn)
    store.turns.end(stream, ending or Replied(turn=turn, text=text))
